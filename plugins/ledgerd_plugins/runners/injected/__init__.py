"""What a job carries into the sandbox. It runs on the project's own Python (3.6 or later), Node (18 or later) and sh.

Two variables steer it. LEDGERD_REPORTING names the folder that holds these files. The outermost runner takes it out of
the environment, so that runners which its tests start are left alone. LEDGERD_MODE is `complete`, in which a runner is
made to go on after a failure, or `watch`, in which nothing that it does or prints is changed.

Each runner's process appends to `results/RUNNER.*.jsonl`, one line for each event: `[status, id]`, with another name
for the test as an optional third item. An empty file says that the runner started.
"""

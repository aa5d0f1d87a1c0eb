"""`why` on what the real CLIs do."""

from tests.support.stand_ins import host_of

FILES = {f"part{number}.txt": f"Part {number}.\n" * 40 for number in range(4)}


def test_it_says_first_that_claude_code_read_twice_as_many_files(site, provider):
    reads = [{"tool": "Read", "input": {"file_path": f"/workspace/part{number}.txt"}} for number in range(2)]
    tests = {"shell": "python3 -m unittest no_such_module"}
    provider.replies(
        {"if_request": "Be thorough.", "steps": [*reads, {"shell": "cat part2.txt; sed -n 1,9p part3.txt"}, tests]},
        {"steps": [*reads, tests]},
    )
    arms = '[arms.control]\ninstructions = "Be quick."\n[arms.candidate]\ninstructions = "Be thorough."'
    top = "\n".join(["repetitions = 2", *(f'files."{name}" = "{name}"' for name in FILES)])
    study = site.write(site.study(cases=3, top=top, host=host_of("claude"), arms=arms), FILES)
    summary = site.run("submit", study, "--max-usd", 20).stdout.splitlines()
    assert summary[1].startswith("candidate read 4 files an attempt against 2, and took 5 turns against 4.")

    why, report = site.json("why", study), site.json("report", study)
    assert why["differences"][0]["measure"] == "files_read"
    for name, arm in why["arms"].items():
        assert [arm["per_attempt"][each] for each in ("test_runs", "failed_commands", "files_edited")] == [1, 1, 0]
        parts = {part: each["uncached_microusd"] for part, each in arm["money"]["parts"].items()}
        assert sum(parts.values()) == report["arms"][name]["charged_microusd"]
        assert parts["instructions"] > 10 * parts["tool_results"] > 0

"""Whole studies in containers, through the real commands and daemon."""

import secrets
import signal

from tests.support.agents import processes_with
from tests.support.engines import IMAGE
from tests.support.macos import make_a_mac
from tests.support.projects import shell_project, study_of
from tests.support.site import JUDGE_ONLY, KEY
from tests.support.waiting import wait_until
from tests.support.websites import website

IN_THE_IMAGE = f'[setup]\nimage = "{IMAGE}"'
ASK = (
    'curl -sS "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" '
    """-H 'Content-Type: application/json' -d '{"model": "my-model", "messages": [{"role": "user", "content": "?"}]}'"""
)


def id_of(engine, image):
    return "sha256:" + engine("image", "inspect", "--format={{.Id}}", image).strip().removeprefix("sha256:")


def test_a_repositorys_cases_run_on_a_distant_engine_as_the_images_user_with_the_daemons_package_index(site, engines):
    engine, (history, commits) = engines("remote").serve(site), shell_project(site, 2)
    engine.add_image("tests/theirs", "USER someone", "ENV FROM_THE_IMAGE=kept", "VOLUME /srv/app")
    with website(site.root / "index") as index:
        (index.folder / "package").write_text("installed\n")
        site.env["PIP_INDEX_URL"] = f"{index.url}/simple"
        setup = f'[setup]\nimage = "tests/theirs"\nworkdir = "/srv/app"\ncommand = "curl -sSO {index.url}/package"'
        agent = (
            f"{ASK} > /dev/null; echo 'echo mended' > lib.sh; git commit -qam Mend; git push -q; cat package; "
            f"id -un; echo $FROM_THE_IMAGE $PWD $HOME; git log --oneline | wc -l; curl -s {index.url} || echo offline"
        )
        cases = {"one": commits[:1], "two": commits[1:2]}
        study = study_of(site, history, cases, agent, setup, test="sh lib.sh | grep mended")
        site.run("submit", study, "--max-usd", 1)
    evidence = site.evidence("two/control/1")
    assert evidence["final_text"].split("\n") == ["installed", "someone", "kept /srv/app /home/someone", "3", "offline"]
    assert evidence["workspace"]["files"] == [{"path": "lib.sh", "change": "changed"}]
    assert [each["repository"] for each in evidence["workspace"]["refs"]] == ["workspace", "origin"]
    assert ([each["outcome"] for each in site.bodies("GRADE")], len(site.bodies("SETTLEMENT"))) == (["pass"] * 4, 4)
    assert [(each["sandbox"], each["failed_checks"]) for each in site.bodies("PROBE")] == [("docker", [])]
    assert [each["image_id"] for each in site.bodies("SETUP")] == [id_of(engine, "tests/theirs")]
    assert (engine.leftovers(), site.files_holding(KEY), site.json("verify")["ok"]) == ([], [], True)


def test_a_dockerfile_is_built_once_and_only_when_signed_for_and_an_engine_is_chosen_for_it(site, engines):
    engine = engines("podman").serve(site, named=False)
    site.env["DOCKER_HOST"] = f"unix://{site.root}/no-engine"
    engine("tag", IMAGE, base := "localhost/tests/below")
    look = f"touch ~/own built/new new; cat /stamp; grep -rs '[j]{JUDGE_ONLY[1:]}' /copied /app; echo yes"
    study = site.agent_study(look, top='[setup]\ndockerfile = "Dockerfile"')
    dockerfile = f"FROM {base}\nCOPY . /copied\nRUN cat /proc/sys/kernel/random/uuid | tee /stamp\nWORKDIR /app\n"
    dockerfile += "RUN mkdir built && chown someone .\nUSER someone\nENV HOME=/app\n"
    site.write(study, {"Dockerfile": dockerfile})
    images = engine("images", "--all", "--quiet")
    assert site.json("submit", study, code=3)["error"]["code"] == "not_authorized"
    assert engine("images", "--all", "--quiet") == images

    site.run("submit", study, "--max-usd", 1)
    stamp, said = site.evidence()["final_text"].split("\n")
    assert (site.evidence().get("stderr"), site.evidence()["workspace"]["files"]) == (
        None,
        [{"path": each, "change": "created"} for each in ("built/new", "new")],
    )
    site.write(study, {"study.toml": "round = 2\n" + (study / "study.toml").read_text()})
    site.run("submit", study, "--max-usd", 1)
    first, second = site.bodies("SETUP")
    assert (said, site.evidence("one/candidate/1")["final_text"]) == ("yes", f"{stamp}\nyes")
    assert (first["sandbox"], first["cached"], second["cached"]) == ("podman", False, True)
    assert first["image_id"] == second["image_id"] == id_of(engine, first["image_id"])
    assert stamp.encode() in site.blob(first["output_blob"])

    engine.add_image(base, "ENV NEWER=1")
    images = engine("images", "--all", "--quiet")
    site.write(study, {"study.toml": (study / "study.toml").read_text().replace("round = 2", "round = 3")})
    site.run("probe", study)
    assert engine("images", "--all", "--quiet") != images


def test_after_a_kill_nothing_is_left_and_the_trial_keeps_its_image_though_its_name_has_moved(site, podman):
    marker, name = f"900.{secrets.randbelow(10**9)}", "localhost/tests/moving"
    podman.add_image(name, "ENV VERSION=first")
    agent = f"{ASK} | grep -q wait && setsid sleep {marker}; echo yes $VERSION"
    site.provider.replies({"text": "wait"})
    study = site.agent_study(agent, top=f'retries = 1\n[setup]\nimage = "{name}"')
    site.run("submit", study, "--max-usd", 1, "--detach", "--concurrency", 2)
    wait_until(lambda: len(processes_with(marker)) == 2)
    # Stopped, so that they cannot notice the daemon's death and go by themselves.
    podman("pause", *podman.leftovers())
    site.kill_daemon(signal.SIGKILL)
    assert len(podman.leftovers()) == 2

    podman.add_image(name, "ENV VERSION=second")
    site.provider.replies({"text": "go on"})
    site.run("submit", study)
    assert (podman.leftovers(), processes_with(marker)) == ([], [])
    assert site.evidence()["final_text"] == "yes first"
    site.run("submit", site.agent_study(agent, top=f'[setup]\nimage = "{name}"'), "--max-usd", 1)
    assert site.evidence()["final_text"] == "yes second"
    first, resumed, new = (each["image_id"] for each in site.bodies("SETUP"))
    assert first == resumed != new == id_of(podman, name)


def test_what_cannot_be_pulled_built_or_run_stops_before_any_spending_with_the_engines_words(site, podman):
    def refusal(setup, dockerfile="", program="sh"):
        study = site.write(
            site.agent_study("echo yes", top=f"[setup]\n{setup}", program=program), {"Dockerfile": dockerfile}
        )
        said = site.run("submit", study, "--max-usd", 1, code=3).stderr
        assert "Spent: $0" in said
        return " ".join(said.split())

    podman.add_image("localhost/tests/no-shell", programs="cat")
    said = refusal('image = "absent:1"')
    assert all(each in said for each in ("The image `absent:1` cannot be used: `podman pull` exited", "| Error: short"))
    said = refusal('dockerfile = "Dockerfile"', f"FROM {IMAGE}\nRUN seq 1000; printf 'no \\033[2Jluck\\n'; exit 4")
    assert all(each in said for each in ("The Dockerfile cannot be used", "| 1000 | no \\x1b[2Jluck", "exit status 4"))
    assert "| 900" not in said
    assert "an agent's commands need a shell. Its output ends: |" in refusal('image = "localhost/tests/no-shell"')
    assert "the image has no `perl`" in refusal(f'image = "{IMAGE}"', program="perl")
    assert ([each["succeeded"] for each in site.bodies("SETUP")], site.bodies("RESERVE")) == ([False] * 3 + [True], [])
    assert podman.leftovers() == []


def test_a_set_up_is_kept_and_scratch_files_are_no_changes_where_the_workspace_is_tmp(site, podman):
    setup = f'{IN_THE_IMAGE}\nworkdir = "/tmp"\ncommand = "echo yes > built"'
    site.run("submit", site.agent_study("mktemp > /dev/null; cat built", top=setup), "--max-usd", 1)
    assert (site.evidence()["final_text"], site.evidence()["workspace"]) == ("yes", {})


def test_a_key_that_is_misplaced_or_misspelt_is_explained(site):
    for top, host, said in (
        ('image = "a"', "", "`image` belongs under [setup]"),
        ("", 'dockerfile = "a"', "`dockerfile` belongs under [setup]"),
        ("", 'memory_mb = "2G"', "a number of megabytes"),
        ('setup.image = "./Dockerfile"', "", "goes under `dockerfile`"),
        ('setup = { image = "a", workdir = "app" }', "", "a full path"),
    ):
        assert said in site.run("plan", site.agent_study("", host, top=top), code=2).stderr


def test_a_build_that_is_cancelled_leaves_nothing(site, podman):
    marker = f"900.{secrets.randbelow(10**9)}"
    study = site.agent_study("echo yes", top='[setup]\ndockerfile = "Dockerfile"')
    site.write(study, {"Dockerfile": f"FROM {IMAGE}\nRUN sleep {marker}"})
    for end in (lambda: site.run("cancel", study), site.kill_daemon):
        site.run("submit", study, "--max-usd", 1, "--detach")
        wait_until(lambda: processes_with(f"sleep\0{marker}"))
        end()
        wait_until(lambda: not processes_with(marker), 30)
        site.run("status", study)
        wait_until(lambda: podman.leftovers() == [], 30)


def test_with_no_engine_that_works_the_refusal_says_what_to_do(site):
    def refusal(top):
        site.kill_daemon()
        site.configure(top)
        error = site.json("submit", site.agent_study("echo yes", top=IN_THE_IMAGE), "--max-usd", 1, code=3)["error"]
        assert error["code"] == "sandbox_unavailable"
        return error["message"]

    site.env["DOCKER_HOST"] = f"unix://{site.root}/no-engine"
    assert "names a container image. Install Docker or Podman" in refusal('programs = {docker = "no", podman = "no"}')
    assert 'write `sandbox = "docker"`' in refusal('sandbox = "bubblewrap"')
    assert "cannot run here yet" in site.run("plan", "study").stderr
    assert "Did you mean `docker`?" in refusal('sandbox = "Docker"')
    stopped = site.write(site.root, {"docker": "#!/bin/sh\necho Cannot connect to the daemon >&2; exit 1"}) / "docker"
    stopped.chmod(0o755)
    assert "`docker info` said: Cannot connect" in refusal(f'programs = {{docker = "{stopped}", podman = "no"}}')


def test_where_bubblewrap_is_blocked_doctor_names_the_engine_in_its_place_and_the_fix(site, engines):
    engines("remote").serve(site, named=False)
    blocked = site.write(
        site.root, {"bin/bwrap": "#!/bin/sh\necho bwrap: setting up uid map: Permission denied >&2; false"}
    )
    (blocked / "bin/bwrap").chmod(0o755)
    site.env["PATH"] = f"{site.root}/bin:{site.env['PATH']}"
    used, passed_over = (each for each in site.json("doctor") if each["kind"] == "sandbox")
    assert (used["name"], used["ok"], passed_over["name"], passed_over["ok"]) == ("docker", True, "bubblewrap", False)
    assert "bwrap said: bwrap: setting up uid map" in passed_over["fix"]


def test_on_a_mac_an_engine_is_the_sandbox_and_the_tools_come_from_an_image(site, engines):
    engine = engines("remote").serve(site, named=False, fresh=True)
    engine.add_tools_image("tests/tools")
    site.configure(f'containers = {{ image = "{IMAGE}", tools_image = "tests/tools" }}')
    make_a_mac(site)
    site.run("submit", site.agent_study(f"{ASK} > /dev/null; git log --format=%s; echo yes"), "--max-usd", 1)
    assert site.evidence()["final_text"] == "Initial commit\nyes"
    assert [(each["sandbox"], each["failed_checks"]) for each in site.bodies("PROBE")] == [("docker", [])]
    assert (len(site.bodies("SETTLEMENT")), engine.leftovers()) == (2, [])

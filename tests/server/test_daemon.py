import stat

from ledgerd.log.store import MIGRATIONS
from tests.support.waiting import wait_until


def test_clients_that_start_at_once_share_one_daemon(site):
    clients = [site.start("trialctl", "checkpoint", "--key") for _ in range(4)]
    keys = {client.communicate()[0] for client in clients}
    assert ([client.returncode for client in clients], len(keys)) == ([0] * 4, 1)
    assert len(site.bodies("LEDGER")) == 1
    assert stat.S_IMODE(site.home.path.stat().st_mode) == 0o700


def test_a_second_daemon_is_refused_and_stop_ends_the_first(site):
    first = site.start("ledgerd", "serve")
    wait_until(site.home.socket.exists)
    assert "already serves" in site.run("serve", program="ledgerd", code=3).stderr
    assert (site.json("list"), site.daemon_pid) == ([], first.pid)
    site.run("stop", program="ledgerd")
    first.communicate()
    assert first.returncode == 0


def test_an_idle_daemon_is_restarted_for_a_new_key(site, provider):
    site.run("list")
    site.env["LOCAL_KEY"] = "sk-dummy-second-key"
    site.run("submit", site.study(cases=1), "--max-usd", 1)
    assert {each.headers["Authorization"] for each in provider.seen} == {"Bearer sk-dummy-second-key"}


def test_a_busy_daemon_is_left_alone_and_the_difference_is_named(site, provider):
    provider.hold_after = 0
    site.run("submit", site.study(), "--max-usd", 1, "--detach")
    pid = site.daemon_pid
    site.configure(top="monthly_usd = 0")
    assert "ledgerd.toml" in site.run("submit", site.study("other"), "--max-usd", 1, code=3).stderr
    assert site.daemon_pid == pid


def test_a_bad_configuration_is_named_with_its_line(site):
    site.configure(top="\nmontly_usd = 3")
    for command in (["list"], ["plan", site.study()]):
        message = site.run(*command, code=2).stderr
        assert "ledgerd.toml, line 2: unknown key `montly_usd`. Did you mean `monthly_usd`?" in message


def test_a_setting_added_at_the_end_of_the_configuration_is_sent_to_the_top(site):
    lines = [*site.home.config.read_text().splitlines(), 'on_finish = "true"']
    site.home.config.write_text("\n".join(lines))
    assert f"line {len(lines)}: `on_finish` belongs at the top" in site.run("list", code=2).stderr


def test_a_home_with_a_long_path_works(site):
    deep = site.root / ("x" * 120)
    site.home.path.rename(deep)
    site.home = type(site.home)(deep)
    site.env["LEDGERD_HOME"] = str(deep)
    assert site.json("list") == []


def test_a_ledger_counts_its_migrations_and_one_with_a_later_one_is_refused(site):
    site.run("list")
    site.kill_daemon()
    assert site.sql("PRAGMA user_version") == site.sql("SELECT count(*) FROM _sqlite_migrations") == [(MIGRATIONS,)]
    site.sql("INSERT INTO _sqlite_migrations (migration_set, name, applied_at) VALUES ('ledgerd', 'm999', '')")
    site.sql(f"PRAGMA user_version = {MIGRATIONS + 1}")
    assert "A later version" in site.run("list", code=1).stderr

"""What every backend promises. A test module inherits these classes and gives them `new_site`."""

import random
import signal
import time
from collections import Counter
from datetime import datetime, timedelta, timezone
from functools import partial

import pytest

from sparkeval.errors import StoreError
from sparkeval.tables import WRITTEN
from tests.store.faults import at_step, kill_at, steps_of
from tests.store.job import running
from tests.store.sites import AWKWARD_IDS, make_record, row_count


def assert_sound(site, run_id, possible):
    """After a kill, the run loads whole, no table mixes or doubles it, and `runs` does not lie."""
    edition = site.read(run_id).info["rows"]
    assert edition in possible
    assert site.read(run_id) == make_record(run_id, edition)
    marked = [run for run in site.editions("runs").elements() if run[0] == run_id]
    assert len(marked) <= 1
    for name in WRITTEN:
        held = Counter({run: rows for run, rows in site.editions(name).items() if run[0] == run_id})
        whole = [Counter({run: row_count(name, run[1])}) for run in marked or held]
        assert held == (whole[0] if whole else Counter()), name
    return edition


class Basics:
    def test_runs_accumulate_and_a_rerun_replaces_only_its_own(self, new_site):
        site = new_site()
        site.save("monday")
        site.save("tuesday")
        site.save("monday", 2)
        site.assert_holds({"monday": 2, "tuesday": 1})
        assert site.run_ids() == ["tuesday", "monday"]
        assert site.read().run_id == "monday"
        with pytest.raises(StoreError, match=r"no run 'mondy'\. Did you mean 'monday'"):
            site.read("mondy")

    def test_tables_keep_their_schema_and_runs_describes_the_run(self, new_site):
        site = new_site()
        facts = {"source": "s3://a/b", "rows": 2, "rows_dropped": 3, "scanner": "sql", "passes": 2}
        facts |= {"seconds": 1.5, "merged_from": ["a", "b"], "version": "9.9"}
        site.save("007", info=facts | {"negative": "no"}, passed=False)
        for name, schema in WRITTEN.items():
            fields = [(field.name, field.type) for field in site.table(name).schema if field.name != "run_key"]
            assert fields == list(zip(schema.names, schema.types, strict=True))
        (row,) = site.table("runs").to_pylist()
        assert {name: row[name] for name in facts} == facts | {"merged_from": '["a", "b"]'}
        assert (row["run_id"], row["passed"]) == ("007", False)
        assert row["settings"] == '{"task": {"type": "binary"}, "where": "país = \'é\'"}'
        assert timedelta(0) < datetime.now(timezone.utc) - row["written_at"] < timedelta(minutes=5)
        assert site.read().passed is False


class Text:
    def test_awkward_ids_and_slice_values_stay_text(self, new_site):
        site = new_site()
        for edition in (1, 2):
            for run_id in AWKWARD_IDS:
                site.save(run_id, edition)
        site.assert_holds(dict.fromkeys(AWKWARD_IDS, 2))
        assert set(site.table("metrics")["slice_value"].to_pylist()) == set(AWKWARD_IDS)


class Kills:
    def kills_at(self, steps, number):
        return True

    def test_the_first_save_is_killed_at_every_step(self, new_site):
        steps = steps_of(partial(new_site().save, "first"))
        for number in filter(partial(self.kills_at, steps), range(len(steps))):
            site = new_site()
            kill_at(number, partial(site.save, "first"))
            landed = {"first": 1} if number >= steps.index(("written", "sparkeval_records")) else {}
            if landed:
                assert site.read() == make_record("first")
            else:
                with pytest.raises(StoreError, match="holds no saved runs"):
                    site.read()
            site.save("next")
            site.assert_holds({**landed, "next": 1})

    def test_a_rerun_is_killed_at_every_step(self, new_site):
        def used_site():
            site = new_site()
            site.save("earlier")
            site.save("rerun")
            return site

        steps = steps_of(partial(used_site().save, "rerun", 2))
        first = steps.index(("commit", "sparkeval_records"))
        for number in filter(partial(self.kills_at, steps), range(first, len(steps))):
            site = used_site()
            kill_at(number, partial(site.save, "rerun", 2))
            held = 2 if number >= steps.index(("written", "sparkeval_records")) else 1
            assert_sound(site, "rerun", [held])
            site.save("next")
            site.assert_holds({"earlier": 1, "rerun": held, "next": 1})


class Races:
    @pytest.mark.parametrize("table", ["metrics", "gates", "runs"])
    def test_repairing_gives_way_to_a_newer_attempt(self, new_site, table):
        site = new_site()
        kill_at(("written", "sparkeval_records"), partial(site.save, "broken"))
        # The repairer's first commit to the table is for its own run.
        with at_step(("commit", table), partial(site.save, "broken", 2), occurrence=2):
            site.save("repairer")
        site.assert_holds({"broken": 2, "repairer": 1})

    @pytest.mark.parametrize("step", [("create", "metrics"), ("commit", "sparkeval_records"), ("commit", "metrics")])
    def test_another_run_lands_in_the_middle_of_the_first(self, new_site, step):
        site = new_site()
        with at_step(step, partial(site.save, "other", 2)):
            site.save("first")
        site.assert_holds({"first": 1, "other": 2})


class Fencing:
    @pytest.mark.parametrize("table", ["metrics", "gates"])
    def test_a_stale_write_never_lands_even_if_its_job_then_dies(self, new_site, table):
        site = new_site()

        def die(record):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt), at_step(("commit", table), partial(site.save, "run", 2)):
            site.save("run", 1, repair_with=die)
        site.assert_holds({"run": 2})


class Processes:
    def test_jobs_that_make_the_target_together_all_land(self, new_site):
        site = new_site()
        with running(site, ("a", 1, 3), ("b", 1, 3), ("c", 1, 3)) as jobs:
            assert [job.wait(120) for job in jobs] == [0, 0, 0]
        site.assert_holds({"a": 3, "b": 3, "c": 3})

    def test_jobs_that_write_one_run_leave_one_of_them_whole(self, new_site):
        site = new_site()
        site.save("run")
        with running(site, ("run", 2, 5), ("run", 7, 10)) as jobs:
            while any(job.poll() is None for job in jobs):
                record = site.read("run")
                assert record == make_record("run", record.info["rows"])
            assert [job.returncode for job in jobs] == [0, 0]
        edition = site.read().info["rows"]
        assert edition in (5, 10)
        site.assert_holds({"run": edition})

    def test_sigkill_loses_nothing(self, new_site):
        site, chance = new_site(), random.Random(1)
        site.save("earlier")
        for _ in range(4):
            with running(site, ("rerun", 1, 10_000)) as (job,):
                job.stdout.readline()
                started = time.monotonic()
                job.stdout.readline()
                time.sleep(chance.uniform(0.2, 0.9) * (time.monotonic() - started))
                job.kill()
                assert job.wait() == -signal.SIGKILL
                finished = 2 + len(job.stdout.readlines())
            edition = assert_sound(site, "rerun", [finished, finished + 1])
            site.save("next")
            site.assert_holds({"earlier": 1, "rerun": edition, "next": 1})

import json

import pytest

import rlctl
from rlctl.experiments._job import Job
from rlctl.experiments._scheduler import run_jobs
from tests.experiments.toys import COUNTS, PAYS, TINY


def rows(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) | {"seconds": 0} for line in lines]


def paying(folder, **env_args):
    return Job("dqn", PAYS, 0, folder, TINY | {"env_args": env_args, "checkpoint_every": 20})


def test_jobs_equal_single_runs(tmp_path):
    settings = TINY | {"steps": 120, "log_every": 20, "final_episodes": 3}
    jobs = [Job("dqn", "CartPole-v1", s, tmp_path / str(s), settings) for s in (0, 1)]
    for status in run_jobs(jobs, workers=2):
        single = rlctl.train(out=tmp_path / f"single{status.job.seed}", **status.job.layer)
        assert (status.result.return_mean, status.result.episodes) == (single.return_mean, 3)
        assert rows(status.job.folder) == rows(single.path)
    assert rows(jobs[0].folder) != rows(jobs[1].folder)


def test_a_job_inherits_nothing_from_the_one_before(tmp_path):
    first, second = run_jobs([Job("dqn", COUNTS, 0, tmp_path / n, TINY) for n in "ab"], workers=1)
    assert first.result.return_mean == second.result.return_mean


@pytest.mark.parametrize(("fault", "cause"), [("raise", "fuse blew"), ("kill", "SIGKILL")])
def test_a_failure_stops_no_other_job_and_only_it_runs_again(tmp_path, fault, cause):
    fuse = tmp_path / "fuse"
    fuse.touch()
    jobs = [paying(tmp_path / "a", fault=fault, fuse=str(fuse)), paying(tmp_path / "b", pay=3)]
    broken, sound = run_jobs(jobs, workers=1)
    assert broken.state == "failed" and cause in broken.error
    assert sound.result.return_mean == 3

    written = (tmp_path / "b/result.json").stat().st_mtime_ns
    shares = []
    mended, _ = run_jobs(jobs, 1, lambda statuses: shares.append(statuses[0].share_done))
    assert mended.result.return_mean == 1
    assert min(share for share in shares if share) >= 40 / 60  # from its checkpoint
    assert (tmp_path / "b/result.json").stat().st_mtime_ns == written


def test_an_interrupt_saves_the_running_jobs(tmp_path):
    job = Job("dqn", PAYS, 0, tmp_path / "a", TINY | {"steps": 10**6, "checkpoint_every": 0})

    def interrupt(statuses):
        if statuses[0].share_done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_jobs([job], progress=interrupt)
    assert (job.folder / "last/checkpoint.json").exists()
    assert not (job.folder / "result.json").exists()


def test_a_folder_with_other_settings_is_refused(tmp_path):
    run_jobs([paying(tmp_path / "a")])
    with pytest.raises(rlctl.InputError, match="holds a run with env_args"):
        run_jobs([paying(tmp_path / "b"), paying(tmp_path / "a", pay=2)])
    assert not (tmp_path / "b").exists()


def test_a_run_from_before_a_setting_existed_is_kept(tmp_path):
    (first,) = run_jobs([paying(tmp_path)])
    config = tmp_path / "config.toml"
    lines = config.read_text().splitlines()
    config.write_text("\n".join(line for line in lines if not line.startswith("adam_betas")))
    assert run_jobs([paying(tmp_path)])[0].result == first.result


def test_a_warning_reaches_the_caller(tmp_path):
    job = Job("dqn", "CartPole-v1", 0, tmp_path, TINY | {"eval_max_steps": 2})
    with pytest.warns(rlctl.RlctlWarning, match="eval_max_steps"):
        run_jobs([job])

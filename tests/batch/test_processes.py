"""Real processes that die, and a real Dask cluster on loopback."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import distributed
import psutil
import pytest
import xarray as xr

import longpkit as lk
from longpkit.batch.cluster import DaskWorkers
from longpkit.batch.workers import DIED, LocalWorkers
from longpkit.reports.kernel import Kernel, ReportError
from longpkit.reports.notebooks import read_template

NAMES = list("ABCDEF")


def eventually(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def listening(processes):
    sockets = [found for p in processes if alive(p) for found in p.net_connections()]
    return {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN}


@contextmanager
def started(*arguments, **options):
    process = psutil.Popen([sys.executable, *map(str, arguments)], **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                each.kill()
        process.communicate()


@pytest.fixture(scope="module")
def analysis(tmp_path_factory, make_study):
    folder, study = tmp_path_factory.mktemp("data"), make_study(NAMES)
    study.samples[["id", "age", "group"]].join(study.targets).to_csv(folder / "d.csv", index=False)
    text = 'subject = "id"\ntime = "age"\nsamples = "d.csv"\n[covariates]\ngroup = "binary"\n'
    (folder / "analysis.toml").write_text(text, encoding="utf-8")
    return folder / "analysis.toml"


@pytest.fixture(scope="module")
def undisturbed(analysis, tmp_path_factory, run_here):
    return run_here(analysis, tmp_path_factory.mktemp("undisturbed"))


def test_a_killed_script_leaves_no_process_and_resumes_to_the_same_results(
    analysis, undisturbed, tmp_path, run_here, written
):
    script, out = tmp_path / "unguarded.py", tmp_path / "out"
    code = f"import longpkit as lk\nlk.run({str(analysis)!r}, 'out', jobs=2, reports=False)"
    script.write_text(code, encoding="utf-8")
    with started(script, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: written(out, "fits/?.nc"))
        process.suspend()
        with pytest.raises(lk.InputError, match="Another run"):
            run_here(analysis, out)
        family = process.children(recursive=True)
        process.kill()
        assert len(family) >= 2
        eventually(lambda: not any(map(alive, family)), 60)
    saved = written(out, "fits/?.nc")
    assert len(saved) < len(NAMES)
    stopped = lk.open_run(out)
    assert "screened" in set(stopped.table["status"]) and stopped.effects.equals(
        undisturbed.effects
    )
    xr.testing.assert_identical(run_here(analysis, out).dataset, undisturbed.dataset)
    assert saved.items() <= written(out, "fits/?.nc").items()


@pytest.mark.skipif(os.name != "posix", reason="sends Ctrl-C as a POSIX terminal does")
def test_ctrl_c_stops_workers_and_kernels(analysis, tmp_path, make_template, run_here):
    run_here(analysis, tmp_path, targets="A,B")
    template = make_template("import time\nif target == 'B': time.sleep(600)")
    command = ["run", analysis, "-o", tmp_path, "--targets=A,B", "--jobs=1", "--template", template]
    default_handler = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    how = {"start_new_session": True, "preexec_fn": default_handler, "stderr": subprocess.PIPE}
    with started("-m", "longpkit", *command, **how) as process:
        eventually((tmp_path / "reports" / "A.html").exists)
        family = process.children(recursive=True)
        assert any("ipykernel_launcher" in member.cmdline() for member in family)
        assert listening([process, *family]) <= {"127.0.0.1"}
        os.killpg(process.pid, signal.SIGINT)
        said = process.stderr.read().decode()
        assert process.wait() == 130
    assert "the same command resumes" in said and "Traceback" not in said
    eventually(lambda: not any(map(alive, family)), 10)


def test_a_job_that_kills_its_worker_fails_alone():
    threads = partial(os.getenv, "OPENBLAS_NUM_THREADS")
    jobs = {"first": partial(abs, -1), "fatal": partial(os._exit, 1), "threads": threads}
    with closing(LocalWorkers(2)) as workers:
        assert dict(workers.run(jobs.items())) == {"first": 1, "fatal": DIED, "threads": "1"}


def test_a_worker_cannot_die_half_way_through_sending_its_result():
    def job():
        from multiprocessing.connection import Connection

        def send(self, content, whole=Connection._send):
            whole(self, content[:60_000])
            if len(content) > 60_000:  # more than a pipe takes at once
                os._exit(1)

        Connection._send = send
        return bytes(1_000_000)

    workers = LocalWorkers(1)
    assert workers._result(finished(workers._submit(job))) == bytes(1_000_000)
    workers.close()


def finished(future):
    future.exception(timeout=60)
    return future


def test_a_folder_named_dask_is_not_taken_for_dask(tmp_path, make_template, monkeypatch):
    (tmp_path / "dask").mkdir()
    (tmp_path / "mine.py").write_text("answer = 42", encoding="utf-8")
    # The kernel finds Dask nowhere but in the working folder, as without the cluster extra.
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(
        "from importlib.machinery import PathFinder\n"
        "find = PathFinder.find_spec\n"
        "PathFinder.find_spec = lambda name, path=None, target=None: "
        "find(name, [''] if name in ('dask', 'distributed') else path, target)",
        encoding="utf-8",
    )
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    cell = "import mine, xarray\nprint(float(xarray.DataArray([mine.answer]).load().sum()))"
    cell += "\nassert not xarray.core.utils.module_available('dask')"
    with Kernel() as kernel:
        executed = kernel.execute(read_template(make_template(cell)), {}, tmp_path)
    assert executed.cells[-1].outputs[0].text == "42.0\n"


def test_on_windows_a_kernel_starts_on_a_selector_loop(tmp_path, make_template, monkeypatch):
    wanted = asyncio.SelectorEventLoop()
    policy = partial(SimpleNamespace, new_event_loop=lambda: wanted)
    monkeypatch.setattr(asyncio, "WindowsSelectorEventLoopPolicy", policy, raising=False)
    windows = SimpleNamespace(platform="win32", version_info=sys.version_info)
    monkeypatch.setattr("jupyter_core.utils.sys", windows)

    async def start_kernel(*_, **__):
        raise LookupError(asyncio.get_running_loop())

    monkeypatch.setattr("jupyter_client.AsyncKernelManager.start_kernel", start_kernel)
    with closing(wanted), Kernel() as kernel, ThreadPoolExecutor() as fresh_thread:
        starting = fresh_thread.submit(kernel.execute, read_template(make_template()), {}, tmp_path)
        assert starting.exception().args == (wanted,)


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_full_disk_ends_in_a_message_alone(analysis, tmp_path):
    import resource

    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (8000, 8000))
    command = [sys.executable, "-m", "longpkit", "run", analysis, "-o", tmp_path, "--screen-only"]
    ended = subprocess.run(command, preexec_fn=full, capture_output=True, text=True, check=False)
    assert ended.returncode == 3
    assert "Traceback" not in ended.stderr
    assert "the same command resumes" in ended.stderr and "too large" in ended.stderr


def test_a_kernel_is_reset_between_notebooks_and_replaced_when_it_dies(tmp_path, make_template):
    die_once = "if not os.path.exists('died'): open('died', 'w'); os._exit(1)"
    with Kernel() as kernel:
        first = make_template("import os", die_once, "left = 1; os.chdir('..')")
        kernel.execute(read_template(first), {}, tmp_path)
        second = make_template("open('died').close()", "left")
        with pytest.raises(ReportError, match="NameError"):
            kernel.execute(read_template(second), {}, tmp_path)


def test_dask_gives_the_same_results_and_ends_when_its_workers_are_gone(
    analysis, undisturbed, tmp_path, make_template, monkeypatch
):
    card, quiet = tmp_path / "scheduler.json", {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
    local = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
    with ExitStack() as stack:

        def dask(*arguments):
            command = ["-m", "dask", *arguments, *local, "--scheduler-file", card]
            return stack.enter_context(started(*command, **quiet))

        cluster = [dask("scheduler", "--port=0")]
        cluster += [dask("worker", "--nthreads=1", "--no-nanny") for _ in range(2)]
        eventually(lambda: card.exists() and card.read_bytes().endswith(b"}"))
        address = json.loads(card.read_bytes())["address"]
        template = make_template("print('about', target)")
        with distributed.Client(address) as client:
            client.wait_for_workers(2)
            lk.run(analysis, tmp_path / "out", client=client, targets="A,B", reports=False)
            cluster[1].kill()
            cluster[1].wait()
        run = lk.run(analysis, tmp_path / "out", client=address, template=template, quiet=True)
        xr.testing.assert_identical(run.dataset, undisturbed.dataset)
        assert "about F" in run.report_path("F").read_text(encoding="utf-8")
        assert listening(cluster) == {"127.0.0.1"}
        assert not cluster[2].children()

        monkeypatch.setattr("longpkit.batch.cluster.PATIENCE", 1)
        lost = pytest.raises(ConnectionError, match="lost all its workers")
        with closing(DaskWorkers(address, print)) as workers, lost:
            list(workers.run([("wall time", partial(os._exit, 1))]))

"""The package as a guest in a process: imports, threads, forks, exits, logs and settings."""

import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from stand_in import store_arguments

import kjit

# The worker waits at a FIFO in place of compiling, so a test decides how long a compile lasts.
STALLED_COMPILE = """
    import os, threading, kjit

    def compile_in_background():
        thread = threading.Thread(target=lambda: kjit.can_use_store_cache(128, arch=90), daemon=True)
        thread.start()
        return thread, open(os.environ["GATE"], "w")  # This returns once the worker is waiting.
"""


@pytest.fixture
def stalled_worker(tmp_path):
    gate, worker = tmp_path / "gate", tmp_path / "worker"
    os.mkfifo(gate)
    worker.write_text(f"#!/bin/sh\nread line <'{gate}'\n")
    worker.chmod(0o700)
    return {"GATE": str(gate), "KJIT_WORKER": str(worker), "KJIT_COMPILE_TIMEOUT": "20"}


def test_importing_loads_neither_torch_nor_cuda(run_python):
    run_python("""
        import sys, kjit
        maps = open("/proc/self/maps").read()
        assert "libkjit" in maps and "cuda.so" not in maps and "libnvrtc" not in maps
        assert "torch" not in sys.modules and "numpy" not in sys.modules
    """)


@pytest.mark.usefixtures("driver")
def test_a_child_forked_after_prewarm_can_launch_without_compiling(run_python):
    run_python("""
        import os, kjit, stand_in
        driver = stand_in.FakeCuda(os.environ["KJIT_DRIVER_LIBRARY"])
        kjit.prewarm([kjit.builtin("store_cache")(row_bytes=128)])
        assert kjit.can_use_store_cache(128) and driver.calls("cuInit") == 0
        if os.fork() == 0:
            kjit.store_cache(**stand_in.store_arguments())
            assert (len(driver.launches), kjit.stats()["compiles"]) == (1, 1)
        else:
            assert os.wait()[1] == 0
    """)


def test_other_threads_run_during_a_compile(run_python, stalled_worker):
    script = """
    thread, gate = compile_in_background()
    assert thread.is_alive() and kjit.stats()["failures"] == 0
    gate.close()
    thread.join()
    """
    run_python(STALLED_COMPILE + script, **stalled_worker)


def test_a_compile_may_end_while_the_interpreter_shuts_down(run_python, stalled_worker):
    script = """
    import sys, time

    class EndsTheCompile:
        def __del__(self, sleep=time.sleep, is_finalizing=sys.is_finalizing, write=os.write):
            self.gate.close()
            sleep(0.5)
            write(1, b"late" if is_finalizing() else b"early")

    sys.last_words = EndsTheCompile()
    sys.last_words.gate = compile_in_background()[1]
    """
    assert run_python(STALLED_COMPILE + script, **stalled_worker).stdout == "late"


@pytest.mark.usefixtures("driver")
@pytest.mark.parametrize(
    "call",
    [
        "kjit.can_use_store_cache(128, arch=90)",
        "kjit.store_cache(**stand_in.store_arguments())",
        "kjit.prewarm([kjit.builtin('store_cache')(row_bytes=4 * n) for n in range(1, 99)], arch=90, jobs=3)",
    ],
)
def test_ctrl_c_ends_a_wait_and_its_workers(run_python, stalled_worker, call):
    script = f"""
    import os, signal, threading, kjit, stand_in

    def interrupt():
        global gate
        gate = open(os.environ["GATE"], "w")
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        {call}
    except KeyboardInterrupt:
        try:
            os.wait()
        except ChildProcessError:
            print("no worker is left, after", kjit.stats()["failures"], "failures")
    """
    assert run_python(script, **stalled_worker).stdout == "no worker is left, after 0 failures\n"


def test_a_signal_handler_that_raises_nothing_leaves_the_compile_running(run_python, stalled_worker):
    script = """
    import os, signal, threading, kjit

    def interrupt():
        global gate
        gate = open(os.environ["GATE"], "w")
        os.kill(os.getpid(), signal.SIGUSR1)

    signal.signal(signal.SIGUSR1, lambda *_: gate.close())
    threading.Thread(target=interrupt).start()
    print(kjit.builtin("store_cache")(row_bytes=128).refusal(90))
    """
    assert "exited with status" in run_python(script, **stalled_worker).stdout


def test_after_ready_says_yes_a_call_loads_nothing(driver):
    spec = kjit.builtin("store_cache")(row_bytes=76)
    assert spec.ready(device=0) is False
    deadline = time.monotonic() + 180
    while not spec.ready(device=0):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    before = kjit.stats()
    kjit.store_cache(**store_arguments(width=38))
    assert (kjit.stats(), len(driver.launches)) == (before, 1)


@pytest.mark.usefixtures("driver")
def test_ready_does_not_wait_and_its_worker_ends_with_the_interpreter(run_python, tmp_path):
    worker, started = tmp_path / "worker", tmp_path / "started"
    worker.write_text(f"#!/bin/sh\necho $$ >'{started}.part'; mv '{started}.part' '{started}'; exec sleep 1000\n")
    worker.chmod(0o700)
    script = f"""
    import os, time, kjit
    spec = kjit.builtin("store_cache")(row_bytes=128)
    while not spec.ready() and not os.path.exists({str(started)!r}):
        time.sleep(0.01)
    """
    run_python(script, KJIT_WORKER=str(worker), KJIT_COMPILE_TIMEOUT="1000")
    assert not Path("/proc", started.read_text().strip()).exists()


def test_the_worker_is_found_after_a_chdir_though_the_library_path_is_relative(run_python):
    library = next(
        line.split(maxsplit=5)[5] for line in Path("/proc/self/maps").read_text().splitlines() if "libkjit.so" in line
    )
    script = """
    import os, kjit
    os.chdir("/")
    assert kjit.can_use_store_cache(128, arch=90)
    assert "libnvrtc" not in open("/proc/self/maps").read()
    """
    run_python(script, LD_LIBRARY_PATH=os.path.relpath(Path(library).parent))


def test_prewarm_reports_each_build_and_logs_from_its_threads(caplog):
    store = kjit.builtin("store_cache")
    with caplog.at_level(logging.INFO, "kjit"):
        first = kjit.prewarm([store(row_bytes=44), store(row_bytes=45)], arch=[80, "sm_90"], jobs=2)
    assert sorted((build.spec, build.arch, build.status) for build in first) == [
        ("store_cache row_bytes=44", "sm_80", "compiled"),
        ("store_cache row_bytes=44", "sm_90", "compiled"),
        ("store_cache row_bytes=45", "sm_80", "failed"),
        ("store_cache row_bytes=45", "sm_90", "failed"),
    ]
    assert all("multiple of 4" in build.error for build in first if build.status == "failed")
    assert sum(message.startswith("compiled store_cache") for message in caplog.messages) == 2
    assert [build.status for build in kjit.prewarm([store(row_bytes=44)], arch=80)] == ["cached"]


def test_after_preload_a_call_loads_nothing(driver):
    kjit.preload([kjit.builtin("store_cache")(row_bytes=52)], device=0)
    before = kjit.stats()
    kjit.store_cache(**store_arguments(width=26))
    assert (kjit.stats(), len(driver.launches)) == (before, 1)


def test_a_refusal_is_logged_once_and_can_be_asked_for(caplog):
    assert [kjit.can_use_store_cache(14, arch=90) for _ in range(2)] == [False, False]
    reason = kjit.builtin("store_cache")(row_bytes=14).refusal(90)
    assert "row_bytes=14 is not a multiple of 4" in reason
    assert caplog.record_tuples == [("kjit", logging.WARNING, reason)]


def test_kjit_log_shows_a_level_with_no_logging_set_up(run_python):
    script = "import kjit; kjit.can_use_store_cache(128, arch=90)"
    assert "compiled store_cache" in run_python(script, KJIT_LOG="info").stderr


@pytest.mark.usefixtures("driver")
@pytest.mark.parametrize(
    ("setting", "error", "words"),
    [
        ({"KJIT_NO_COMPILE": "1"}, "NotCachedError", "kjit prewarm store_cache row_bytes=128"),
        ({"KJIT_NVRTC_LIBRARY": "/nonexistent/libnvrtc.so"}, "ToolchainError", "/nonexistent/libnvrtc.so"),
        ({"KJIT_PDL": "maybe"}, "InvalidArgumentError", "KJIT_PDL=maybe"),
    ],
)
def test_settings_made_after_the_import_count(run_python, setting, error, words):
    done = run_python(f"""
        import os, kjit, stand_in
        os.environ.update({setting})
        try:
            kjit.store_cache(**stand_in.store_arguments())
        except kjit.{error} as error:
            print(error)
    """)
    assert words in done.stdout


@pytest.mark.parametrize(("cuda_of_torch", "folder"), [(None, "cu13"), ("13.0", "cu13"), ("12.8", "cuda_nvrtc")])
def test_the_nvrtc_wheel_of_pytorchs_cuda_is_used(run_python, tmp_path, cuda_of_torch, folder):
    site = tmp_path / "site"
    files = {
        "nvidia/cu13/lib/libnvrtc.so.13": "not a library",
        "nvidia/cuda_nvrtc/lib/libnvrtc.so.12": "not a library",
        "torch/version.py": f"cuda: Optional[str] = {cuda_of_torch!r}\n",
    }
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True)
        (site / name).write_text(text)
    script = f"""
        import sys
        sys.path.insert(0, {str(site)!r})
        import kjit
        print(kjit.builtin("store_cache")(row_bytes=128).refusal(90))
    """
    assert f"{site}/nvidia/{folder}/lib" in run_python(script, KJIT_NVRTC_LIBRARY="", KJIT_CUDA_PATH="").stdout


def test_the_module_runs_the_command():
    command = [sys.executable, "-m", "kjit", "prewarm", "store_cache", "row_bytes=60", "--arch", "90", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if "cannot run" in done.stderr:
        pytest.skip("the command was not built")
    assert json.loads(done.stdout)["compiled"] == 1
    before = kjit.stats()["disk_hits"]
    assert kjit.can_use_store_cache(60, arch=90)
    assert kjit.stats()["disk_hits"] == before + 1  # so both chose the same NVRTC


def test_a_negative_job_count_is_named():
    with pytest.raises(kjit.InvalidArgumentError, match="jobs is -1"):
        kjit.prewarm([], jobs=-1)


def test_preload_takes_a_device_object(driver):
    spec = kjit.builtin("store_cache")(row_bytes=136)
    kjit.preload([spec], device=SimpleNamespace(type="cuda", index=1))
    loaded = driver.calls("cuModuleLoadData")
    kjit.preload([spec], device=1)
    assert driver.calls("cuModuleLoadData") == loaded
    kjit.preload([spec], device=0)
    assert driver.calls("cuModuleLoadData") == loaded + 1

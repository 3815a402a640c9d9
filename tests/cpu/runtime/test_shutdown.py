"""The end of a process that has daemon threads, and finalizers, inside which Python drops a Ctrl-C."""

import pytest

DAEMONS = """
    import itertools, os, threading, numpy as np, convlens as cl
    os.environ["CONVLENS_CACHE"] = "off"
    cl.set_threads(2)
    calls = threading.Semaphore(0)

    def loop(first):
        image = np.ones((2000, 2000) if sys.argv[1] == "running" else (60, 200), np.float32)
        for n in itertools.count(first, 2):
            kernel = np.eye(31) if sys.argv[1] == "running" else np.eye(1 + n % 40, 1 + n // 40)
            calls.release()
            cl.filter2d(image, kernel, method="fft" if sys.argv[1] == "running" else "direct")

    for first in range(2):
        threading.Thread(target=loop, args=[first], daemon=True).start()
    for _ in range(8):
        calls.acquire()
"""


@pytest.mark.parametrize("doing", ["running", "compiling"])
def test_daemon_threads_let_the_process_end(python, doing):
    for _ in range(3):
        assert python(DAEMONS + '    print("done")', doing) == "done\n"


def test_exit_handlers_and_finalizers_may_compile(python):
    program = """
        import atexit, threading, numpy as np
        asked, answered = threading.Event(), threading.Event()
        atexit.register(lambda: (asked.set(), answered.wait(), print(conv(image, np.eye(4)).max())))
        from convlens import conv, set_threads
        set_threads(2)
        image = np.ones((3000, 3000), np.float32)
        conv(image[:9, :9], np.eye(2)).max()

        def serve():
            asked.wait()
            print(conv(image[:9, :9], np.eye(3)).max())
            answered.set()

        class Last:
            def __del__(self):
                set_threads(3)
                print(sys.is_finalizing(), conv(image, np.eye(5)).max())

        threading.Thread(target=serve, daemon=True).start()
        cycle = [Last()]
        cycle.append(cycle)
        import gc; gc.set_threshold(10**9)
        del cycle
    """
    assert python(program).split() == ["3.0", "4.0", "True", "5.0"]


def test_clearing_the_exit_handlers_leaves_the_compiler_usable(python):
    program = """
        import atexit, numpy as np
        from convlens import conv
        atexit._clear()
        print(conv(np.ones((9, 9)), np.eye(3)).max())
    """
    assert python(program) == "3.0\n"


def test_no_finalizer_runs_python_code_on_the_calling_thread(python):
    program = """
        import gc, numpy as np, convlens as cl
        from convlens.ops import call
        from convlens.cpu.compiler import jit
        cl.set_threads(2)
        kept = [cl.filter2d(np.ones((3000, 3000), np.float32), np.eye(3))]
        caches, entered = [call._cached, call._call_class, jit.compiled], []
        gc.collect()
        sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_qualname))
        kept.clear()
        for cache in caches:
            cache.cache_clear()
        gc.collect()
        sys.setprofile(None)
        print(entered, any(code() is None for code in jit._owned))
    """
    assert python(program).split() == ["[]", "True"]

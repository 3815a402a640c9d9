"""What a fork waits for."""

import os

import pytest


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_an_import_in_another_thread(python, tmp_path):
    (tmp_path / "slow.py").write_text("import __main__, time; __main__.started.set(); time.sleep(0.2); value = 7")
    program = """
        import os, signal, threading
        from convlens.cpu.compiler import guard
        sys.path.append(sys.argv[1])
        started = threading.Event()
        def load():
            with guard.importing():
                import slow
            return slow.value
        threading.Thread(target=load).start()
        started.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(load())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(program, tmp_path).strip() == "7"

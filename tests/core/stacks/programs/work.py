# SPDX-License-Identifier: BSD-2-Clause
"""work.py FUNCTION: runs one workload. Imports only built-in modules, so that it runs in the VM."""
import _thread
import posix
import sys
import time


def spin_cpu(seconds=0.5):
    deadline = time.thread_time() + seconds
    while time.thread_time() < deadline:
        sum(range(5000))


class Handler:
    def __init__(self):
        sorted([0], key=self.compute_key)

    def compute_key(self, item):
        spin_cpu()


def generate_handlers():
    yield Handler()


def run_callbacks():
    list(generate_handlers())


def run_thread():
    def run_worker():
        spin_cpu()
        finished.release()

    finished = _thread.allocate_lock()
    finished.acquire()
    _thread.start_new_thread(run_worker, ())
    finished.acquire()


def run_child():
    if posix.fork() == 0:
        spin_cpu()
        posix._exit(0)
    posix.wait()


def run_recursion(depth=400):
    return run_recursion(depth - 1) if depth else spin_cpu()


def call_renamed(name, file, function):
    """Calls `function` through a code object that is freed on return."""
    code = (lambda callee: callee()).__code__.replace(co_qualname=name, co_filename=file)
    type(call_renamed)(code, {})(function)


def run_unusual_names():
    def call_long_name():
        call_renamed("x" * 500 + "end", "/directory" * 50 + "/long.py", spin_cpu)

    def call_wide_name():
        call_renamed("計算", "\U0001f40d.py", call_long_name)

    call_renamed("größe", "/é.py", call_wide_name)


def run_reused_code():
    def spin_even():
        spin_cpu(0.005)

    def spin_odd():
        spin_cpu(0.005)

    for _ in range(50):
        call_renamed("even", "even.py", spin_even)
        call_renamed("odd", "odd.py", spin_odd)


def sleep_briefly():
    time.sleep(0.3)


def sleep_forever():
    time.sleep(3600)


globals()[sys.argv[1]]()

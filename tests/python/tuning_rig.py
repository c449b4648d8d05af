"""A tunable op on the stand-in driver. A Python function plays its kernel, and says how long it took."""

import ctypes as c
import math
import os

from stand_in import FakeCuda, HostBacked, Launch, struct

import kjit

PLAIN, QUICK, HASTY, BROKEN = range(4)
SOURCE = """
template <int kMode>
__global__ void ramp(float* calls, float* y, int rows) { static_assert(kMode != 3, "mode 3 is not written yet"); }
"""
Arguments = struct(calls=c.POINTER(c.c_float), y=c.POINTER(c.c_float), rows=c.c_int32)
Hook = c.CFUNCTYPE(c.c_double, c.POINTER(Launch))


def choice_of(launch):
    return int(launch.symbol[len("_Z4rampILi")] - ord("0")), launch.block[0]


class Rig:
    """The best block is the nearest to the rows, or `favourite`. QUICK rounds otherwise, and HASTY skips a row."""

    def __init__(self, modes=(PLAIN, QUICK), blocks=(32, 64, 128), favourite=None, salt="", **options):
        self.favourite, self.on_run = favourite, lambda given: None
        self.first_row, self.value = 0, lambda row: row + 1
        self.driver = FakeCuda(os.environ["KJIT_DRIVER_LIBRARY"])
        self._hook = Hook(lambda launch: self._run(launch[0]))
        self.driver.library.fake_cuda_on_launch(self._hook)
        params = [kjit.integer("mode", tunable=modes), kjit.integer("block", tunable=blocks)]
        source = f"{SOURCE}// {salt}"
        self.template = kjit.load_jit(
            "ramp", source=source, entries=["ramp<{mode}>"], params=params, tuned_by=["rows"], **options
        )
        signature = "calls: fp32[1] mut, y: fp32[rows] mut"
        self.op = kjit.op(self.template, signature, args="calls, y, rows", grid=1, block="{block}")

    def _run(self, launch):
        mode, block = choice_of(launch)
        given = Arguments.from_buffer_copy(c.string_at(launch.arguments, launch.argument_bytes).ljust(24))
        if not launch.captured:
            self.on_run(given)
            given.calls[0] += 1
            for row in range(self.first_row, given.rows - (mode == HASTY)):
                given.y[row] = self.value(row) * (1.00001 if mode == QUICK else 1)
        return (300, 280, 100)[mode] + 50 * abs(math.log2(block / (self.favourite or given.rows)))

    def close(self):
        self.driver.library.fake_cuda_on_launch(None)

    @staticmethod
    def example(rows, **options):
        """`y` holds the right result already."""
        return HostBacked([5], **options), HostBacked(range(1, rows + 1), **options)

    def tune(self, *sizes, **options):
        return kjit.tune(self.op, [self.example(rows) for rows in sizes], **options)

    def served(self, rows, **options):
        """The mode and block that a call runs."""
        self.op(*self.example(rows, **options))
        return choice_of(self.driver.library.fake_cuda_launch(-1)[0])

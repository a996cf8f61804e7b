"""Which number format a model runs in."""

from collections.abc import Sequence
from dataclasses import dataclass

from privlabel.core.errors import PrivlabelError, require_choice

_DTYPES = ("auto", "float32", "bfloat16", "float16", "int8")


@dataclass(frozen=True)
class Formats:
    """What a device does natively. Emulated, bfloat16 is several times slower than float32."""

    bfloat16: bool
    int8: bool = False

    @property
    def float_dtype(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    def choose(self, asked: str | None, *, tolerates_int8: bool = False) -> str:
        require_choice("dtype", asked := asked or "auto", _DTYPES)
        if asked == "int8" and not self.int8:
            raise PrivlabelError("int8 needs an x86 CPU with AVX2. Leave --dtype out, or add --device cpu.")
        if asked != "auto":
            return asked
        # Beside native bfloat16, int8 gains a sixth at best, and it changes more answers.
        return "int8" if tolerates_int8 and self.int8 and not self.bfloat16 else self.float_dtype

    def choose_float(self, asked: str | None) -> str:
        """For a model that cannot run in int8, beside those that do."""
        return self.float_dtype if asked == "int8" else self.choose(asked)


def common_formats(devices: Sequence[Formats]) -> Formats:
    """A run has one dtype, so it must suit every device."""
    return Formats(all(one.bfloat16 for one in devices), all(one.int8 for one in devices))

"""What a compiler makes of the header for regions."""

import re
import subprocess
from pathlib import Path


def test_no_sve_predicate_is_kept_in_a_register_across_a_marker():
    """A system call clears them (Linux's Documentation/arch/arm64/sve.rst)."""
    source = """
        #include <arm_sve.h>
        #include <pmccount/region.h>
        svbool_t keep(svbool_t predicate) { pmccount_begin("a"); return predicate; }
    """
    compiler = ["aarch64-linux-gnu-gcc", "-march=armv8-a+sve", "-O2", "-S", "-o-", "-xc", "-"]
    include = f"-I{Path(__file__).parents[2]}/include"
    assembly = subprocess.check_output([*compiler, include], input=source, text=True)
    assert re.search(r"str\s+p0,.*svc.*ldr\s+p0,", assembly, re.S)

import re
import subprocess

import common
import harness


class C(common.Binding, harness.CommandTest):
    language, example = "c", "minimal.c"

    def test_the_library_exports_the_api_and_nothing_else(self):
        listing = subprocess.run(["nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols",
                                  harness.BINARY_DIR / "../lib/libmillrace.so"],
                                 capture_output=True, text=True, check=True).stdout
        symbols = set(listing.splitlines())
        header = re.sub("//.*", "", (common.ROOT / "clientlib/c/include/millrace.h").read_text())
        declared = set(re.findall(r"\b(millrace_\w+)\(", header))
        self.assertEqual({name for name in symbols if name.startswith("millrace_")}, declared)
        self.assertIn("typeinfo for millrace::Error", symbols)
        ours = re.compile(r"((typeinfo|typeinfo name|vtable) for )?millrace::(?!(proto|client|c|detail)::)")
        others = [name.partition("(")[0] for name in symbols - declared if not ours.match(name)]
        classes = {name.rpartition("::")[0] for name in others}  # for the command and ParallelIO's interface
        internal = "Background", "Guard", "Internal", "Regridding", "SourceGrid"
        self.assertEqual(classes, {f"millrace::detail::{name}" for name in internal})

"""The script that declares C headers in Fortran refuses what it cannot translate. The clients test what it writes."""
import os
import pathlib
import subprocess
import tempfile
import unittest

SCRIPT = pathlib.Path(__file__).resolve().parents[2] / "cmake/FortranDeclarations.cmake"


class Declarations(unittest.TestCase):
    def test_what_cannot_be_translated_is_named_and_leaves_no_module(self):
        for declaration, reason in (
                ("int f(long double x);", "the type 'long double' is not known"),
                ("FILE* f(int x);", "the type 'FILE' is not known"),
                ("int f(int);", "'int' is not a type and a name"),
                ("int f(const char* format, ...);", "'...' is not a type and a name"),
                ("int f(int x[2][3]);", "'int x[2][3]' is not a type and a name"),
                ("int f(char* names[]);", "'names' is an array of pointers"),
                ("int f(void (*call)(int x));", "it is not a plain function"),
                ("typedef struct s { int a : 3; } s;", "'int a : 3' is not a type and a name"),
                ("typedef struct s { int a, b; } s;", "'int a, b' is not a type and a name"),
                ("typedef union u { int a; float b; } u;", "it is not a plain function"),
                ("typedef int* numbers;", "it is not a plain function"),
                ("extern int count;", "it is not a plain function"),
                ("static inline int f(int x) { return x; }", "it does not end with a semicolon")):
            with self.subTest(declaration), tempfile.TemporaryDirectory() as directory:
                pathlib.Path(directory, "api.h").write_text(f"int before(int x);\n{declaration}\n")
                result = subprocess.run([os.environ["CMAKE"], "-DOUTPUT=api.f90", "-DHEADERS=api.h", "-P", SCRIPT],
                                        cwd=directory, capture_output=True, text=True, timeout=60, check=False)
                self.assertNotEqual(result.returncode, 0)
                message = " ".join(result.stderr.split())
                self.assertIn(f"api.h: cannot translate this to Fortran, because {reason}", message)
                self.assertIn(declaration.rstrip(";"), message)
                self.assertEqual(os.listdir(directory), ["api.h"])

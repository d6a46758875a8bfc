"""Closes and syncs in the background, from Fortran."""
import slow_storage


class Fortran(slow_storage.TheRule, slow_storage.SlowStorageTest):
    program = "pio_guarded_model_fortran"

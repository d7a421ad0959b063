"""`python -m seqrec_jobs` as a file, which is all that `spark-submit` takes."""

import runpy

if __name__ == "__main__":
    runpy.run_module("seqrec_jobs", run_name="__main__")

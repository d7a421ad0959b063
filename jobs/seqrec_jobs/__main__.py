"""`python -m seqrec_jobs` is the `seqrec` command."""

from seqrec_jobs.cli.main import main

if __name__ == "__main__":
    main()

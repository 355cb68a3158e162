"""stillframe: a profiler for running Python programs that says for whom the time was spent.

This module and the `stillframe` command are the public surface; `attach` and `sampler` are not.
"""

from sampler import __version__

__all__ = ["__version__"]

if __name__ == "__main__":
    from sampler.cli import main

    raise SystemExit(main())

"""`dustlane truncate`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import Exit, InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--to", type=int, metavar="STEP", help="keep this many steps")
    where.add_argument("--auto", action="store_true", help="cut back to before a stall, and reseed")
    where.add_argument("--undo", action="store_true", help="put back what the last cut removed")
    parser.add_argument("--reseed", action="store_true", help="go on with fresh random numbers")


def run(arguments: Namespace) -> Exit:
    from ..inference import stalls
    from ..store import folder
    from ..store.run import open_run

    path = open_run(arguments.run).path
    if arguments.undo:
        if arguments.reseed:
            raise InputError("--reseed goes with --to, not with --undo")
        return _undo(path)
    reseed = arguments.reseed or arguments.auto
    with folder.open_for_cut(path) as chain:
        step, reason = arguments.to, "by hand"
        if arguments.auto:
            if (stall := stalls.find(chain)) is None:
                print(f"{path}: no stall found; nothing was cut")
                return Exit.DONE
            step, reason = stall
        if not 0 <= step <= chain.steps:
            raise InputError(f"--to {step}: {path} has {chain.steps} steps; give 0 to that many")
        if step == chain.steps and not reseed:
            print(f"{path} has {step} steps; nothing was cut")
            return Exit.DONE
        folder.cut(chain, step, reseed=reseed, reason=reason)
        cut = chain.cuts[-1]
    print(
        f"{path}: kept {step} steps and cut {cut['removed']} ({reason}); "
        f"they are in {path / cut['file']}, and --undo puts them back.\n"
        f"The next fit {'draws fresh random numbers' if reseed else 'retraces the same steps'}."
    )
    return Exit.DONE


def _undo(path: Path) -> Exit:
    from ..store import folder

    with folder.open_for_cut(path) as chain:
        if not chain.cuts:
            raise InputError(f"{path} has no cut to undo")
        displaced = folder.undo_cut(chain)
        print(f"{path}: undid the last cut; the chain has {chain.steps} steps again.")
    if displaced:
        print(f"The steps made since that cut are in {path / displaced}.")
    return Exit.DONE

"""What became of every GPU file, region, option and architecture: it was checked, excluded, or is unchecked."""

from everybuild.ledger.accounts import Ledger, ledger_of
from everybuild.ledger.entries import Asked, Run

__all__ = ["Asked", "Ledger", "Run", "ledger_of"]

"""The faults of a project as `fix` sees them, from a prediction alone."""

from everybuild.engine.cancellation import Cancellation
from everybuild.engine.options import Options
from everybuild.engine.session import open_session
from everybuild.fix.verify import CopyVerifier


def predicted_faults(root):
    options = Options(jobs=2, depth="predict")
    cancellation = Cancellation(options)
    return CopyVerifier(open_session(root, options, cancellation), options, [], cancellation).first().faults

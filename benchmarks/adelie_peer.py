"""adelie's side of its race. It needs numpy below 2, so another Python runs this file.

Arrays go both ways as pickled `.npy` bytes: first X, y and the strengths, then a tolerance for each
fit. The exchange is timed with the fit, and adds well under a millisecond.
"""

import io
import pickle
import sys

import numpy as np


def send(stream, array) -> None:
    buffer = io.BytesIO()
    np.save(buffer, array)
    pickle.dump(buffer.getvalue(), stream)
    stream.flush()


def receive(stream) -> np.ndarray:
    return np.load(io.BytesIO(pickle.load(stream)))


def main(threads: int) -> None:
    import adelie

    x, y, strengths = (receive(sys.stdin.buffer) for _ in range(3))
    options = {"early_exit": False, "progress_bar": False, "n_threads": threads}

    def path(tolerance: float) -> np.ndarray:
        state = adelie.grpnet(
            adelie.matrix.dense(x, n_threads=threads),
            adelie.glm.binomial(y),
            lmda_path=strengths,
            tol=tolerance,
            irls_tol=tolerance,
            **options,
        )
        return np.vstack([state.intercepts, state.betas.toarray().T])

    send(sys.stdout.buffer, path(0.01))  # to warm up
    while sys.stdin.buffer.peek(1):
        send(sys.stdout.buffer, path(float(receive(sys.stdin.buffer))))


if __name__ == "__main__":
    main(int(sys.argv[1]))

"""Putting queries to an oracle, and keeping every answer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastiht._inputs.arrays import as_vector, check_finite
from fastiht._inputs.signs import as_generator, as_signs
from fastiht._kernels.blas_limit import serial_blas
from fastiht._types import Floats, Indices
from fastiht.designs.gaussian import GaussianDesign
from fastiht.designs.queries import Queries
from fastiht.results import OneBitResult

Oracle = Callable[[Floats], Any]

# One call of an oracle gets at most this many entries, or else one query.
_CALL_ENTRIES = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class Transcript:
    """The queries that an oracle has answered. Pass it as ``resume`` to go on from them.

    It takes a few bytes for each query, whatever d is. ``len`` gives their number.

    Attributes
    ----------
    X : Design of shape (n_queries, d)
        The queries, which every estimator accepts. ``X.toarray()`` forms them.
    y : ndarray of int8, of shape (n_queries,)
        The answers, as −1 and +1.
    """

    scheme: str
    seed: int
    rows: Indices  # of the GaussianDesign with that seed
    y: NDArray[np.int8]
    starts: Indices  # the first row of each batch
    bends: scipy.sparse.csr_array  # each batch's direction, as in Queries

    @property
    def X(self) -> Queries:
        batches = self.starts.searchsorted(self.rows, side="right") - 1
        return Queries(self.seed, self.rows, batches, self.bends)

    def __len__(self) -> int:
        return self.y.size

    def __repr__(self) -> str:
        return f"Transcript({len(self)} answers to {self.scheme}, d={self.bends.shape[1]})"


@dataclass(frozen=True, eq=False, repr=False)
class QueryResult(OneBitResult):
    """A direction estimated from an oracle's answers.

    Attributes
    ----------
    n_queries : int
        The number of vectors that the oracle answered, in earlier runs too if this one resumed.
    transcript : Transcript
        Those vectors and answers.
    """

    transcript: Transcript = field(kw_only=True)

    @property
    def n_queries(self) -> int:
        return len(self.transcript)

    def _describe(self) -> str:
        return f"{super()._describe()}, n_queries={self.n_queries}"


class Interview:
    """Draws numbered Gaussian vectors, and asks the oracle about each at most once."""

    def __init__(self, oracle: Oracle, d: int, scheme: str, seed: Any, resume: Any) -> None:
        if not callable(oracle):
            raise TypeError(f"oracle must be callable, got {oracle!r:.80}")
        self._oracle, self._d, self._scheme = oracle, d, scheme
        self._errors: Any = np.geterr()
        fresh = int(as_generator(seed, "queries").integers(2**63))
        rows, signs = np.empty(0, np.int64), np.empty(0, np.int8)
        blank = Transcript(scheme, fresh, rows, signs, rows, scipy.sparse.csr_array((0, d)))
        self.earlier = blank if resume is None else self._checked(resume)
        self.seed = self.earlier.seed
        self._answers = [(self.earlier.rows, self.earlier.y)]
        self._batches = [(self.earlier.starts, self.earlier.bends)]
        self._n_batches = 0
        self._bend: Floats = np.zeros(d)

    def begin_batch(self, start: int, bend: Floats) -> None:
        """Bend the vectors from row ``start`` on. A batch of an earlier run keeps its own bend."""
        if self._n_batches < self.earlier.starts.size:
            bend = self.earlier.bends[[self._n_batches]].toarray()[0]
        else:
            self._batches.append((np.array([start]), scipy.sparse.csr_array(bend[None])))
        self._n_batches, self._bend = self._n_batches + 1, bend

    def draw(self, start: int, stop: int) -> Iterator[tuple[Indices, Floats]]:
        """Yield these rows' numbers and vectors, a few at a time."""
        support, step = self._bend.nonzero()[0], max(1, _CALL_ENTRIES // self._d)
        for first in range(start, stop, step):
            last = min(first + step, stop)
            vectors = GaussianDesign(last, self._d, self.seed).last_rows(last - first)
            bend = self._bend[support]
            vectors[:, support] -= np.outer(vectors[:, support] @ bend, bend)
            yield np.arange(first, last), vectors

    def ask(self, rows: Indices, vectors: Floats, wanted: Indices) -> Floats:
        """Return the signs at the ``wanted`` positions, from the earlier run or the oracle."""
        earlier, signs = self.earlier, np.empty(wanted.size)
        at = earlier.rows.searchsorted(rows[wanted])
        known = at < earlier.rows.size
        known[known] = earlier.rows[at[known]] == rows[wanted[known]]
        signs[known], new = earlier.y[at[known]], wanted[~known]
        if new.size:
            signs[~known] = answers = self._call(vectors[new])
            self._answers.append((rows[new], answers.astype(np.int8)))
        return signs

    def transcript(self, stop: float = np.inf) -> Transcript:
        """Return the answers so far, for the rows before ``stop``."""
        rows, signs = (np.concatenate(part) for part in zip(*self._answers, strict=True))
        order = rows.argsort(kind="stable")[: np.count_nonzero(rows < stop)]
        starts, bends = zip(*self._batches, strict=True)
        arrays = rows[order], signs[order], np.concatenate(starts)
        for array in arrays:
            array.setflags(write=False)
        return Transcript(self._scheme, self.seed, *arrays, scipy.sparse.vstack(bends, "csr"))

    @contextmanager
    def keeping_answers(self) -> Iterator[None]:
        """Run a scheme, and attach the answers so far to whatever ends it early."""
        try:
            with serial_blas(), np.errstate(all="ignore"):
                yield
        except BaseException as error:
            error.__dict__["partial"] = partial = self.transcript()
            error.add_note(
                f"The {len(partial)} answers so far are in this exception's .partial; pass that "
                "as resume= to go on. At a prompt, it is sys.last_value.partial."
            )
            raise

    def _call(self, vectors: Floats) -> Floats:
        count = len(vectors)
        with serial_blas(False), np.errstate(**self._errors):
            reply = self._oracle(vectors)
        answers = as_vector(reply, "oracle(queries)")
        if answers.shape != (count,):
            raise ValueError(
                f"the oracle must return one sign for each row, but it answered queries of shape "
                f"{(count, self._d)} with shape {np.shape(reply)}"
            )
        check_finite(answers, "oracle(queries)")
        return as_signs(answers, "oracle(queries)")

    def _checked(self, resume: Any) -> Transcript:
        transcript = getattr(resume, "transcript", resume)
        if not isinstance(transcript, Transcript):
            raise TypeError(
                f"resume must be an exception's .partial or an earlier result, got {resume!r:.80}"
            )
        if (transcript.scheme, transcript.bends.shape[1]) != (self._scheme, self._d):
            raise ValueError(
                f"resume holds answers to {transcript.scheme} with d={transcript.bends.shape[1]}, "
                f"but this is {self._scheme} with d={self._d}"
            )
        return transcript

"""Quantum state tomography: a pure state of 5 qubits from 150 of its 1,023 Pauli expectations."""

from functools import reduce

import numpy as np

import fastiht

qubits, settings, shots = 5, 150, 1000
paulis = np.array([np.eye(2), [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
generator = np.random.default_rng(0)

vector = generator.standard_normal((2**qubits, 2)) @ [1, 1j]
vector /= np.linalg.norm(vector)
state = np.outer(vector, vector.conj())

# Each setting is a product of one Pauli matrix for each qubit. Number 0 would be the identity.
numbers = 1 + generator.choice(4**qubits - 1, settings, replace=False)
choices = np.transpose(np.unravel_index(numbers, (4,) * qubits))
observables = np.array([reduce(np.kron, paulis[choice]) for choice in choices])

# The model is sum(X[i] * coef), so the expectation trace(P @ state) needs X[i] = P.T.
X = observables.transpose(0, 2, 1)
expectations = np.tensordot(X, state).real
y = 2 * generator.binomial(shots, (1 + expectations) / 2) / shots - 1

result = fastiht.solve_low_rank(X, y, psd=True)
estimate = result.coef / result.factors.s.sum()  # a state has the trace 1
print(result)
print(f"fidelity {np.vdot(vector, estimate @ vector).real:.3f}")
print(f"error {np.linalg.norm(estimate - state):.3f}")

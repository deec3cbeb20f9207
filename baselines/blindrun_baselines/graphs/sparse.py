"""A constant sparse matrix with autograd. It caches its transpose, which torch would rebuild in every backward pass."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from blindrun_baselines.neural.hardware import copy_to_device


class SparseMatrix:
    def __init__(self, matrix: Any) -> None:
        self.matrix = csr_array(matrix, dtype=np.float32)
        self.matrix.sort_indices()
        self.shape = self.matrix.shape
        self.values = copy_to_device(self.matrix.data)
        self.row_offsets, self.columns = _move_to_device(self.matrix.indptr), _move_to_device(self.matrix.indices)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.multiply(self.values, dense)

    def multiply(self, values: Tensor, dense: Tensor) -> Tensor:
        """Return `matrix @ dense`, where `matrix` has this sparsity pattern and the entries `values`."""
        return _Product.apply(self, values, dense)

    def multiply_sampled(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the entries of `left @ right.T` at this sparsity pattern, with gradients."""
        return _SampledProduct.apply(self, left, right)

    def build_tensor(self, values: Tensor) -> Tensor:
        """Return a CSR tensor with this sparsity pattern and the entries `values`."""
        return _build_csr_tensor(self.row_offsets, self.columns, values, self.shape)

    def build_transposed_tensor(self, values: Tensor) -> Tensor:
        """Return the transpose of `build_tensor(values)`, in CSR layout."""
        row_offsets, columns, order, transposed_values = self._transposed
        return _build_csr_tensor(
            row_offsets,
            columns,
            transposed_values if values is self.values else values.index_select(0, order),
            self.shape[::-1],
        )

    def compute_sampled_product(self, left: Tensor, right: Tensor) -> Tensor:
        """Compute `multiply_sampled` inside an autograd function."""
        pattern = self.build_tensor(self.values)
        return torch.sparse.sampled_addmm(pattern, left.contiguous(), right.contiguous().T, beta=0).values()

    @cached_property
    def _transposed(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        entry_indices = csr_array(
            (np.arange(self.matrix.nnz), self.matrix.indices, self.matrix.indptr), self.shape
        ).tocsc()
        order = _move_to_device(entry_indices.data)
        return (
            _move_to_device(entry_indices.indptr),
            _move_to_device(entry_indices.indices),
            order,
            self.values.index_select(0, order),
        )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, sparse: SparseMatrix, values: Tensor, dense: Tensor) -> Tensor:
        context.sparse = sparse
        context.save_for_backward(values, dense)
        return sparse.build_tensor(values) @ dense.contiguous()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        sparse, (values, dense), gradient = context.sparse, context.saved_tensors, gradients[0].contiguous()
        _, values_need_gradient, dense_needs_gradient = context.needs_input_grad
        return (
            None,
            sparse.compute_sampled_product(gradient, dense) if values_need_gradient else None,
            sparse.build_transposed_tensor(values) @ gradient if dense_needs_gradient else None,
        )


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, sparse: SparseMatrix, left: Tensor, right: Tensor) -> Tensor:
        context.sparse = sparse
        context.save_for_backward(left, right)
        return sparse.compute_sampled_product(left, right)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        sparse, (left, right), gradient = context.sparse, context.saved_tensors, gradients[0].contiguous()
        return (
            None,
            sparse.build_tensor(gradient) @ right.contiguous(),
            sparse.build_transposed_tensor(gradient) @ left.contiguous(),
        )


def _move_to_device(indices: np.ndarray) -> Tensor:
    return copy_to_device(torch.as_tensor(indices, dtype=torch.int32))


def _build_csr_tensor(row_offsets: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch warns that the CSR layout is in beta
        return torch.sparse_csr_tensor(row_offsets, columns, values, shape, check_invariants=False)

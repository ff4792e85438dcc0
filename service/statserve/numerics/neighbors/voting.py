"""The votes of each query's neighbours, for every k at once."""

from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import Flag, Index, OutCube, OutIndex, OutVector, kernel
from statserve.numerics.neighbors.search import Finds

TIE = 1e-12  # distances this close, relatively, are equal


class Voters(NamedTuple):
    """For each point, which stands for one or more equal rows."""

    counts: OutVector  # of its rows
    weights: OutVector  # their total weight
    totals: OutVector  # their Σ weight·y, or for classes their total weight
    outputs: OutIndex  # their class, or 0


@kernel
def vote(
    finds: Finds, voters: Voters, ks: Index, by_distance: Flag, rows: Index, means: OutCube, reach: OutCube
) -> None:
    """Fill in `rows` of `means` and `reach`, from sorted finds. Running sums serve every k, from the least up."""
    outputs = means.shape[2]
    sums = np.empty(outputs)
    spans = np.empty(outputs)
    for i, row in enumerate(rows):
        points = finds.points[i]
        distances = finds.powers[i]
        sums[:] = 0
        spans[:] = 0
        nearer = 0  # the points before this one count in full
        edge = 0  # the point that holds the k-th row
        rows_nearer = 0.0
        weight_nearer = 0.0
        rows_to_edge = voters.counts[points[0]]
        has_exact_match = by_distance and distances[0] == 0
        for g in range(len(ks) - 1, -1, -1):
            k = 1 if has_exact_match else ks[g]
            while rows_to_edge < k:
                edge += 1
                rows_to_edge += voters.counts[points[edge]]
            while distances[nearer] < distances[edge] * (1 - TIE):
                point = points[nearer]
                share = 1 / distances[nearer] if by_distance else 1.0
                sums[voters.outputs[point]] += share * voters.totals[point]
                spans[voters.outputs[point]] += share * voters.weights[point] * distances[nearer]
                rows_nearer += voters.counts[point]
                weight_nearer += share * voters.weights[point]
                nearer += 1
            stop = nearer
            rows_tied = 0.0
            while stop < finds.counts[i] and distances[stop] <= distances[edge] * (1 + TIE):
                rows_tied += voters.counts[points[stop]]
                stop += 1
            share = (k - rows_nearer) / rows_tied
            if by_distance and not has_exact_match:
                share /= distances[edge]
            total = weight_nearer
            for output in range(outputs):
                means[row, g, output] = sums[output]
                reach[row, g, output] = spans[output]
            for j in range(nearer, stop):
                point = points[j]
                means[row, g, voters.outputs[point]] += share * voters.totals[point]
                reach[row, g, voters.outputs[point]] += share * voters.weights[point] * distances[j]
                total += share * voters.weights[point]
            for output in range(outputs):
                means[row, g, output] /= total
                reach[row, g, output] /= total

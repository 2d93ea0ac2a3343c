"""Time device="cuda" beside two inexact PyTorch searches: python -m benchmarks.gpu.

All contenders start from float32 tensors on the GPU and end with tensors there.
"""

from collections.abc import Callable

import numpy as np
import torch

from benchmarks import timing
from nearkin import Index

PEAK_INT8 = 1979e12  # Dense operations a second of an H100 or H200 SXM, by NVIDIA's data sheets.
QUERIES, K = 100_000, 10


def seconds(call: Callable[[], object]) -> float:
    return timing.best_time(lambda: (call(), torch.cuda.synchronize()))


def by_cdist(points: torch.Tensor, queries: torch.Tensor, chunk: int) -> object:
    return [torch.cdist(part, points).topk(K, largest=False) for part in queries.split(chunk)]


def by_half_product(points: torch.Tensor, queries: torch.Tensor, chunk: int) -> object:
    """It is let off the rows' lengths, which a Euclidean search would have to subtract."""
    halves = points.half()
    return [(part @ halves.T).topk(K) for part in queries.half().split(chunk)]


def check(
    points: torch.Tensor, queries: torch.Tensor, found: tuple[torch.Tensor, ...], metric: str
) -> None:
    """Some of the answers, to the last bit, against the CPU's."""
    expected = Index(points.cpu(), metric).search(queries[::1000].cpu(), found[0].shape[1])
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours[::1000].cpu(), theirs)


def compare(n_rows: int, width: int) -> dict[str, float]:
    points, queries = (torch.randn(count, width, device="cuda") for count in (n_rows, QUERIES))
    check(points, queries, Index(points, device="cuda").search(queries, K), "euclidean")
    return {
        "nearkin": seconds(lambda: Index(points, device="cuda").search(queries, K)),
        "cdist + topk": seconds(lambda: by_cdist(points, queries, 4096)),
        "half matmul + topk": min(
            seconds(lambda c=c: by_half_product(points, queries, c)) for c in (1024, 4096)
        ),
    }


def rate(
    name: str, points: torch.Tensor, queries: torch.Tensor, metric: str = "euclidean", k: int = K
) -> str:
    index = Index(points, metric, device="cuda")
    check(points, queries, index.search(queries, k), metric)
    building = seconds(lambda: Index(points, metric, device="cuda"))
    per_second = len(queries) / seconds(lambda: index.search(queries, k))
    share = "" if metric == "manhattan" else f"{2 * points.numel() * per_second / PEAK_INT8:.0%}"
    return f"| {name} | {timing.duration(building)} | {per_second:,.0f} | {share} |"


def main() -> None:
    torch.manual_seed(0)
    timings = {f"1,000,000 x {width}": compare(1_000_000, width) for width in (128, 768)}
    timing.report(f"Build plus search, {torch.cuda.get_device_name()}", timings)
    print(
        timings,
        "\n\n| Workload | Build | Queries a second | Share of int8 peak |\n|" + " --- |" * 4,
    )
    points, queries = (torch.randn(count, 128, device="cuda") for count in (10_000_000, QUERIES))
    print(rate("10,000,000 x 128", points, queries), flush=True)
    points = points[:1_000_000]
    for metric, k in [
        ("euclidean", 10),
        ("cosine", 10),
        ("manhattan", 10),
        ("euclidean", 100),
        ("euclidean", 1024),
    ]:
        print(rate(f"1,000,000 x 128, {metric}, k={k}", points, queries, metric, k), flush=True)
    for spread in (0.3, 0.01):
        rows = points[torch.randint(50, (1_000_000 + QUERIES,))]
        rows += spread * torch.randn_like(rows)
        print(
            rate(
                f"1,000,000 x 128 in 50 clusters of spread {spread}", rows[QUERIES:], rows[:QUERIES]
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()

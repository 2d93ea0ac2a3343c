"""`nearkin compile` leaves nothing to compile. If a test here fails, extend search/warmup.py."""

import json

import pytest
from processes import finish, run, start

from nearkin import compile_kernels
from nearkin.search.kernels.jit import ENTRY_POINTS

# It shares the suite's cache, so it compiles only what no other test needs.
COMPILE_AND_LIST = """
    import gc, importlib, json, pkgutil, re, nearkin
    from nearkin.search.kernels import jit
    from numba.core.registry import CPUDispatcher
    nearkin.compile_kernels()
    for module in pkgutil.walk_packages(nearkin.__path__, "nearkin."):
        if not module.name.endswith("__main__") and ".gpu." not in module.name:
            importlib.import_module(module.name)
    reached = {
        f"{kernel.__module__}.{kernel.__name__}": [getattr(key, "__name__", "") for key in keys]
        for kernel, keys in jit.ENTRY_POINTS.items()
    }
    def leaves(kind):
        return {leaf for sub in kind.__subclasses__() for leaf in leaves(sub)} or {kind}
    made = {type(one) for one in gc.get_objects() if issubclass(type(one), jit.Strategy)}
    taken = repr([one.signatures for one in gc.get_objects() if type(one) is CPUDispatcher])
    unused = [
        kind.__name__ for kind in made | leaves(jit.Strategy)
        if not re.search(rf"nearkin\\.{kind.__name__}\\b", taken)
    ]
    print(json.dumps([reached, unused]))
    """
OTHER_DATA = """
    import naive, numpy as np, nearkin, shapes
    from numba.core.event import install_recorder
    from scipy import sparse
    rng = np.random.default_rng(1)
    def use(rows, metric, **options):
        index = nearkin.Index(rows[:-9], metric, **options)
        index.search(rows[:40], 100)
        index.add(rows[-9:])
        index.remove([4])
        labels = np.arange(rows.shape[0]) % 3
        index.search(rows[:5], 2, allowed=labels > 0, groups=labels, query_groups=labels[:5])
        index.count(rows[:5], 0.5)
        index.pairs(-1e9 if metric == "dot" else 0)
    with install_recorder("numba:run_pass") as compiling:
        for width, dtype in [(2, np.float16), (7, np.int8), (40, np.float64)]:
            rows = rng.integers(-1, 2, (900, width)).astype(dtype)
            weights = rng.integers(0, 3, width) + (np.arange(width) == 0)
            options = {
                "minkowski": [{"p": p, "w": w} for p in (0.5, 4, np.inf) for w in (None, weights)],
                "seuclidean": [{"V": weights + 1}],
                "mahalanobis": [{"V": np.eye(width)}, {"VI": -np.eye(width)}],
                "mixed": [{"levels": 5 * weights, "p": p} for p in (1, 2)],
                "haversine": [{}] * (width == 2),
            }
            for metric in naive.FORMULAS:
                for some in options.get(metric, [{}]):
                    use(rows, metric, **some)
            for metric in ("euclidean", "manhattan", "cosine", "dot"):
                use(sparse.csr_matrix(rows.astype("f4")), metric)
            for metric in ("hamming", "jaccard"):
                use(np.packbits(rows > 0, axis=1), metric, packed=True)
        for metric in ("cosine", "dot"):
            index = nearkin.Index(shapes.clusters(rng, 20_000, 40), metric, recall=0.9)
            index.search(index.points[:3000], 5)
        table = {"a": rng.random(700), "b": rng.choice(["p", "q", "r"], 700)}
        nearkin.TableClassifier().fit(table, rng.choice(["x", "y", "z"], 700)).predict(table)
    print(sorted({event.data["qualname"] for _, event in compiling.buffer}))
    """


def test_every_kernel_is_compiled_and_other_data_needs_no_more():
    reached, unused_strategies = json.loads(run(COMPILE_AND_LIST))
    assert [name for name, strategies in reached.items() if not strategies] == []
    assert unused_strategies == []
    for kernel, keys in ENTRY_POINTS.items():  # All that the tests before this one have needed.
        needed = {getattr(key, "__name__", "") for key in keys}
        assert needed <= set(reached.get(f"{kernel.__module__}.{kernel.__name__}", needed)), kernel
    assert run(OTHER_DATA) == "[]\n"


def test_names_are_checked_first_and_each_is_done_once():
    told = []
    with pytest.raises(ValueError, match="Did you mean 'cosine'"):
        compile_kernels(["dice", "cosin"], progress=lambda *done: told.append(done))
    compile_kernels(["dice", "DICE", "haversine"], progress=lambda *done: told.append(done))
    assert told == [(1, 2), (2, 2)]


def test_the_command_fails_if_the_code_cannot_be_kept(tmp_path):
    code = """
        import errno, os, sys, nearkin.compiling
        from nearkin.cli import main
        def refuse(*arguments):
            raise OSError(errno.ENOSPC, "No space left")
        os.replace = refuse
        nearkin.compiling.warm_up = lambda metric: nearkin.distances([0], [1], metric)
        sys.argv[1:] = ["compile", "--metric", "l2"]
        main()
        """
    errors = finish(start(code, NUMBA_CACHE_DIR=str(tmp_path)), status=1)
    assert "(No space left). Set NUMBA_CACHE_DIR" in errors

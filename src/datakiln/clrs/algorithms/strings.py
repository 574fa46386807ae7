"""String matching. The nodes are the text's n letters, and then the pattern's m."""

from datakiln.clrs.trace import Outputs, Trace, chain, mask, pointers


def naive_string_matcher(trace: Trace, text: list[int], pattern: list[int]) -> Outputs:
    n, m = len(text), len(pattern)
    trace.watch(pred_h=chain(n, m))
    for s in range(n - m + 1):
        for j in range(m):
            trace.step(s=s, i=s + j, j=n + j)
            if text[s + j] != pattern[j]:
                break
        else:
            return {"match": s}
    return {"match": n}


def kmp_matcher(trace: Trace, text: list[int], pattern: list[int]) -> Outputs:
    """`k` and `q` count matched letters. Hints show the last one's node, and a flag for none."""
    n, m = len(text), len(pattern)
    prefix = [0] * m
    pi, is_reset = pointers(n + m), mask(n + m)
    trace.watch(pred_h=chain(n, m), pi=pi, is_reset=is_reset)

    def node(matched: int) -> int:
        return n + max(matched - 1, 0)

    k, is_reset[n] = 0, True
    trace.step(k=n, k_reset=True, q=n + min(1, m - 1), q_reset=True, s=0, i=0, phase=0)
    for q in range(1, m):
        while k > 0 and pattern[k] != pattern[q]:
            k = prefix[k - 1]
            trace.step(k=node(k), k_reset=k == 0, q=n + q)
        if pattern[k] == pattern[q]:
            k += 1
        prefix[q], pi[n + q], is_reset[n + q] = k, node(k), k == 0
        trace.step(k=node(k), k_reset=k == 0, q=n + q)

    q = 0
    for i in range(n):
        s = max(i - m + 1, 0)
        trace.step(q=node(q), q_reset=q == 0, s=s, i=i, phase=1)
        while q > 0 and pattern[q] != text[i]:
            q = prefix[q - 1]
            trace.step(q=node(q), q_reset=q == 0)
        if pattern[q] == text[i]:
            q += 1
        if q == m:
            return {"match": s}
    return {"match": n}

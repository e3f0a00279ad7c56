"""`einsum` against NumPy's. The operands are small integers, so every order of contraction is exact."""

import numpy as np
from case import Case

CASES = []


def agrees(name, *rows):
    """Each row is a notation and its operands' shapes. They share one program, to save compilations."""
    rng = np.random.default_rng(list(name.encode()))
    parameters, body, inputs, expect = [], [], {}, {}
    for number, (notation, *shapes) in enumerate(rows):
        operands = {
            f"x{number}_{k}": np.float32(rng.integers(-3, 4, shape)) for k, shape in enumerate(shapes)
        }
        for operand, values in operands.items():
            # Equal extents share a size, and only a literal 1 broadcasts.
            axes = ", ".join("1" if extent == 1 else f"N{extent}" for extent in values.shape)
            parameters.append(f"{operand}: f32[{axes}]")
        body.append(f'  y{number} = einsum("{notation}", {", ".join(operands)})\n')
        inputs |= {operand: np.asarray(values) for operand, values in operands.items()}
        expect[f"y{number}"] = np.asarray(np.einsum(notation, *operands.values()), np.float32)
    source = f"export def f({', '.join(parameters)}) -> ({', '.join(expect)}) {{\n{''.join(body)}}}\n"
    CASES.append(Case(name, source, inputs, expect, tol=0))


def refused(name, notation, *shapes):
    parameters = ", ".join(f"x{k}: f32{list(shape)}" for k, shape in enumerate(shapes))
    operands = ", ".join(f"x{k}" for k in range(len(shapes)))
    source = f'export def f({parameters}) -> (y) {{\n  y = einsum("{notation}", {operands})\n}}\n'
    CASES.append(Case(name, source, error_line=2))


agrees("one_operand", ("pqr->rpq", (3, 5, 7)), ("pq->", (5, 7)), ("pq->q", (5, 7)), ("->", ()))
agrees(
    "repeated_labels", ("pp", (5, 5)), ("pp->p", (5, 5)), ("pqp->qp", (3, 7, 3)), ("pp,pq->q", (3, 3), (3, 5))
)
agrees("implicit_output_is_sorted", ("zq,qb", (3, 5), (5, 7)), ("ba", (3, 5)), ("a,B", (3,), (5,)))
agrees("spaces_are_ignored", (" pq , qr -> rp ", (19, 37), (37, 21)))
agrees("batched_product", ("npk,nqk->nqp", (3, 19, 37), (3, 21, 37)))
agrees("interleaved_axes", ("akbl,lcdk->dabc", (3, 5, 7, 4), (4, 9, 11, 5)))
agrees("chain_of_four", ("pq,qr,rs,s->p", (7, 9), (9, 5), (5, 11), (11,)))
agrees(
    "ellipses",
    ("...pq,...qr->...pr", (2, 1, 3, 5), (7, 5, 4)),
    ("p...,p...", (3, 5, 2), (3, 2)),
    ("p...q->q...", (3, 5, 2, 7)),
)

refused("too_few_operands", "pq,qr->pr", (3, 5))
refused("wrong_rank", "pqr->p", (3, 5))
refused("unknown_output_label", "pq->pz", (3, 5))
refused("repeated_output_label", "pq->pp", (3, 5))
refused("unequal_extents", "pq,qr->pr", (3, 5), (4, 7))
refused("a_label_does_not_broadcast", "p,p->p", (1,), (7,))
refused("two_ellipses", "...p...->p", (3, 5, 7))
refused("a_digit_is_no_label", "p1->p", (3, 5))

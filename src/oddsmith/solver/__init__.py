"""Design blocks, kernels, the likelihood and the optimiser. Arrays in, arrays out.

Classes are numbered with the reference first. A *slot* is one column of the full design:
the constant, a number, any state of a discrete column, or a column of the sparse part.
Weights on slots have the shape (classes - 1, slots).
"""

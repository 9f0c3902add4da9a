"""The numbers that BCF's specification fixes."""

import numpy as np

MAGIC = b"BCF"
VERSION, OLD_VERSION = b"\2\2", b"\2\1"

# A typed vector opens with a byte that holds its type, and above that its count. LONG says that the count follows.
NOTHING, INT8, INT16, INT32, FLOAT, CHARACTER = 0, 1, 2, 3, 5, 7
LONG = 15
TYPE_BYTES = np.array([0, 1, 2, 4, -1, 4, -1, 1, *[-1] * 8])  # -1 where there is no such type
MARKS = 8  # the least integers of each type are no values: first the missing one, then the end of a list

# What every record opens with. The two lengths do not count themselves.
FIXED = np.dtype(
    [
        ("site_bytes", "<u4"),
        ("call_bytes", "<u4"),
        ("contig", "<i4"),
        ("position", "<u4"),  # from 0, so that POS 0 has every bit set
        ("length", "<i4"),
        ("quality", "<i4"),
        ("entries", "<u2"),
        ("alleles", "<u2"),
        ("samples_and_keys", "<u4"),
    ]
)
FIXED_BYTES, LENGTH_BYTES, SAMPLE_BITS = FIXED.itemsize, 8, 24
MAX_RECORD_BYTES = (1 << 31) - 1

# Padding after the header's NUL, by which zgeno knows that it wrote a file of VCF 4.4, and so that first alleles have
# their own phase even if none is phased. A header line would outlive a rewrite by an htslib that drops those bits.
FIRST_BITS_MARK = b"\0" * 4

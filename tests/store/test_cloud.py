import numpy as np

import zgeno
from tests.zoo import calls_of, dataset_of

CALLS = calls_of("missing", 90, 30)


def test_a_store_on_s3_holds_what_was_saved(s3):
    zgeno.save(dataset_of(CALLS), f"{s3}/saved.zarr")
    np.testing.assert_array_equal(zgeno.open_dataset(f"{s3}/saved.zarr").call_genotype, CALLS)

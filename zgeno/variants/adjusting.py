"""What may be done to dosages on their way into a store, and what is found out about them meanwhile."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from zgeno.codecs.cells import Cells, Kind
from zgeno.errors import InputError, unknown_name
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Header, Reader
from zgeno.variants.definitions import DOSAGE, DS, GP, Definition, key_of, qualified
from zgeno.variants.dosage_block import DosageBlock
from zgeno.variants.findings import StripeReport
from zgeno.variants.numbers import as_floats, floats_in
from zgeno.variants.probabilities import with_expected

log = logging.getLogger(__name__)

# For each copy of an allele, so that 0, 1 and 2 stay exact and a code is left for a missing value.
_STEPS = {8: 127, 16: 32767}
_GLANCE = 64  # variants


@dataclass(frozen=True)
class Adjustments:
    bits: int | None = None
    scale: float | None = None
    source: str | None = None  # the field that DS is made from

    @classmethod
    def of(cls, bits: int | None, scale: float | None, source: str | None = None) -> Adjustments:
        """Check the user's choices."""
        if bits is not None and bits not in _STEPS:
            raise InputError(f"Dosages cannot be rounded to {bits} bits. Choose 8 or 16.")
        if scale is not None and not 0 < scale < math.inf:
            raise InputError(f"The scale of the dosages is {scale}, but must be above 0.")
        if source is not None and (source := key_of(qualified(source.upper())) or source.upper()) not in ("DS", "GP"):
            raise unknown_name("field of dosages", source, ("DS", "GP"))
        return cls(bits, scale, source and f"FORMAT/{source}")

    def applied(self, header: Header, reader: Reader, keep_probabilities: bool = True) -> Reader:
        """A reader of the adjusted batches. The header is changed to match."""
        if self == Adjustments():
            return reader
        source = self.source or (GP if GP in header.fields and DS not in header.fields else DS)
        if source not in header.fields:
            raise InputError(f"The options for dosages need {source}, but the input declares no such field.")
        own = header.fields.get(DS)
        if source == GP or own is None:
            header.fields[DS] = DOSAGE
        elif own.kind is not Kind.FLOAT:
            header.fields[DS] = replace(own, kind=Kind.FLOAT)
        if self.scale and (error := header.fields[DS].more_attrs.get(schema.ROUNDING_ERROR)):
            header.fields[DS] = _with_error(header.fields[DS], error * self.scale)
        if not keep_probabilities:
            header.fields.pop(GP, None)
        return _Adjusted(reader, replace(self, source=source), keep_probabilities)


@dataclass(frozen=True)
class _Adjusted:
    reader: Reader
    how: Adjustments
    keep_probabilities: bool

    @property
    def variants(self) -> int:
        return self.reader.variants

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        for batch in self.reader.batches(start, stop):
            fields, error = dict(batch.fields), 0.0
            if self.how.source == GP:
                fields.pop(DS, None)
                if GP in fields:
                    fields[DS] = with_expected(None, fields[GP], batch.columns[schema.ALLELE].widths)
            if not self.keep_probabilities:
                fields.pop(GP, None)
            if DS in fields:
                fields[DS], error = self._changed(as_floats(fields[DS]))
                if self.how.scale:
                    self._check_range(batch, fields[DS])
            yield replace(batch, fields=fields, rounding_error=error)

    def _check_range(self, batch: Batch, dosages: Cells) -> None:
        without_calls = batch.columns.get(schema.WITHOUT_GT, np.zeros(batch.variants, bool))
        if misfit := DosageBlock.of(dosages, batch.calls[schema.GENOTYPE], without_calls).misfit():
            raise InputError(
                f"--dosage-scale {self.how.scale:g} (dosage_scale=) makes a dosage {misfit[1]} "
                f"({batch.place(misfit[0])}), which is not a number of copies. Give another scale, or none."
            )

    def _changed(self, cells: Cells) -> tuple[Cells, float]:
        """Only the values that are neither 0 nor a mark are touched, and they are usually few."""
        bits = cells.values.copy()
        places = np.flatnonzero((bits != 0) & cells.known)
        values = bits.reshape(-1).view(np.float32)
        exact = new = values[places].astype(float) * (self.how.scale or 1)
        if self.how.bits:
            new = np.rint(exact * _STEPS[self.how.bits]) / _STEPS[self.how.bits]
        values[places] = new = new.astype(np.float32)
        error = np.fmax.reduce(abs(new - exact), initial=0) if self.how.bits else 0
        return replace(cells, values=bits), float(error)


def note_dosages(report: StripeReport, batch: Batch) -> None:
    """Add what one batch shows."""
    report.has_calls = report.has_calls or batch.calls[schema.GENOTYPE].greatest_allele >= 0
    report.rounding_error = max(report.rounding_error, batch.rounding_error)
    for cells in (batch.fields[name] for name in (DS, GP) if name in batch.fields and batch.fields[name].values.size):
        report.has_dosages = True
        report.lacks_calls |= bool((batch.columns.get(schema.WITHOUT_GT, False) & (cells.widths > 0)).any())
    for start in range(0, batch.variants, _GLANCE) if DS in batch.fields else ():
        if report.greatest_dosage > 1:  # more does not matter
            break
        values = floats_in(batch.fields[DS].take_variants(slice(start, start + _GLANCE)))
        report.greatest_dosage = float(min(np.fmax.reduce(values, axis=None, initial=report.greatest_dosage), 2))


def settle_dosages(header: Header, reports: list[StripeReport]) -> None:
    """Record in the header what the stripes found, and point out what the user should know."""
    has_calls = any(report.has_calls for report in reports)
    if any(report.lacks_calls or (report.has_dosages and not has_calls) for report in reports):
        header.attrs[schema.LACKS_CALLS] = True
    if error := max((report.rounding_error for report in reports), default=0):
        error += header.fields[DS].more_attrs.get(schema.ROUNDING_ERROR, 0)
        header.fields[DS] = _with_error(header.fields[DS], error)
        log.info("Rounding changed no dosage by more than %.3g.", error)
    if not has_calls and 0 < max((report.greatest_dosage for report in reports), default=0) <= 1:
        log.warning(
            "No dosage exceeds 1. If a homozygote is coded as 1, frequencies will be halved and effects doubled; "
            "--dosage-scale 2 (dosage_scale=2) makes dosages count copies."
        )


def _with_error(definition: Definition, error: float) -> Definition:
    return replace(definition, more_attrs={**definition.more_attrs, schema.ROUNDING_ERROR: error})

"""What a split's measures say of one feature of token ids. The definitions are TFDV's."""

from typing import Any

import numpy as np

from tokenmill.beam_jobs.constraints import Domain
from tokenmill.beam_jobs.measure import Measures
from tokenmill.beam_jobs.tallies import Tally
from tokenmill.transforms.vocabulary import Vocabulary

_COMMONEST = 200


class Sequences:
    def __init__(
        self, name: str, measures: Measures, domain: Domain, tokenizer: Vocabulary
    ) -> None:
        self.name, self.measures, self.domain, self.tokenizer = name, measures, domain, tokenizer
        self.lengths, ids = measures["lengths", name], measures["values", name]
        self.tokens = ids.where(~np.isin(ids.values, domain.excluded))
        is_piece = (self.tokens.values >= 0) & (self.tokens.values < len(tokenizer.pieces))
        self.strays = self.tokens.where(~is_piece)
        self.known = self.tokens.where(is_piece & ~np.isin(self.tokens.values, domain.unknown))
        self.pieces = [tokenizer.pieces[int(token)] for token in self.known.values]
        widths = np.array(list(map(len, self.pieces)), np.int64)
        self.widths = Tally.merge([Tally(widths, self.known.counts)])

    @property
    def coverage(self) -> float | None:
        """The share of known tokens among those that are not special."""
        return self.known.size / self.tokens.size if self.tokens.size else None

    def commonest(self, most: int | None = _COMMONEST) -> dict[str, int]:
        order = np.argsort(-self.known.counts, kind="stable")[:most]
        return {self.pieces[place]: int(self.known.counts[place]) for place in order}

    def holding(self, token: int) -> Tally:
        """The token's count in each sequence that has it."""
        return self.measures["token", self.name, token]

    def per_sequence(self, token: int) -> Tally:
        holding = self.holding(token)
        none = Tally(np.array([0]), np.array([self.lengths.size - holding.size]))
        return Tally.merge([holding, none.where(none.counts > 0)])

    def describe(self, limit: int) -> dict[str, Any]:
        whole, cut = self.measures["whole", self.name], self.measures["cut", self.name]
        truncated, tokenizer = cut.where(cut.values > 0).size, self.tokenizer
        with_roles = dict(tokenizer.special_tokens).values()
        specials = {
            piece: self.per_sequence(token)
            for piece in tokenizer.specials
            if self.holding(token := tokenizer.ids[piece]).size or piece in with_roles
        }
        return {
            "limit": limit,
            "lengths": self.lengths.describe(),
            "whole_lengths": whole.describe(),
            "over_limit_share": whole.where(whole.values > limit).size / max(whole.size, 1),
            "limit_for_99_percent": whole.percentile(99),
            "truncated": truncated,
            "truncated_share": truncated / max(cut.size, 1),
            "tokens": self.tokens.size,
            "tokens_lost": cut.total,
            "unknown_tokens": self.tokens.size - self.known.size,
            "coverage": self.coverage,
            "average_token_length": self.widths.mean if self.known.size else None,
            "commonest_tokens": self.commonest(),
            "special_tokens": {
                piece: {
                    "total": counts.total,
                    "min": counts.percentile(0),
                    "mean": counts.mean,
                    "max": counts.percentile(100),
                }
                for piece, counts in specials.items()
            },
        }

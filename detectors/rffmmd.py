"""Online RFF-MMD, for readings and audio frames."""

from detectors.adaptive.bank import AdaptiveBank
from detectors.bank import Bank, Context
from detectors.compiled import Floats
from detectors.detector import Detector
from detectors.paper.rff import PaperRFFBank
from detectors.settings import MAX_FIELDS, Settings


class RFFMMD(Detector):
    """Finds changes in the distribution of a stream of vectors.

    Rows are mapped to random Fourier features, and the mean of the latest rows is compared with the mean of those
    before, at several lengths at once.

    Args:
        arl: Mean number of rows between false alarms; 1,000,000 unless `alpha` is given.
        alpha: Chance of any false alarm, ever or within each `horizon`.
        horizon: Rows after training that `alpha` covers. A new horizon then begins.
        method: "adaptive" learns each key's noise; "paper" is the published method, for independent rows.
        frequencies: Random frequencies: for the paper 100, over all fields together. When adaptive they are for each
            field's waveform: 32 if a row has one or two fields, and otherwise none.
        kernel: "gaussian", "laplacian", "matern32" or "matern52".
        bandwidth: The paper's kernel length scale. By default, the median heuristic on the training rows.
        training: Rows learnt from before watching; 32 when adaptive, 100 for the median heuristic.
        min_change: The smallest shift that the adaptive method reports, in standard deviations.
        seed: Fixes the frequencies.

    >>> import numpy as np
    >>> rows = np.random.default_rng(0).standard_normal((600, 4))
    >>> rows[500:, 2] += 3
    >>> [(change.onset, change.fields[0].column) for change in RFFMMD().update_many(rows)]
    [(500, 2)]

    Kalinke and Gavioli-Akilagun, "Optimal Online Change Detection via Random Fourier Features", arXiv 2505.17789.
    """

    name = "rff-mmd"
    widest = MAX_FIELDS

    def __init__(
        self,
        arl: float | None = None,
        *,
        alpha: float | None = None,
        horizon: int | None = None,
        method: str = "adaptive",
        frequencies: int | None = None,
        kernel: str = "gaussian",
        bandwidth: float | None = None,
        training: int | None = None,
        min_change: float = 0.25,
        seed: int = 0,
    ) -> None:
        usual_frequencies, usual_training = (100, 100) if method == "paper" else (None, 32)
        super().__init__(
            Settings(
                method=method,
                arl=1_000_000 if arl is None and alpha is None else arl,
                alpha=alpha,
                horizon=horizon,
                training=usual_training if training is None else training,
                seed=seed,
                min_change=min_change,
                bandwidth=bandwidth,
                frequencies=usual_frequencies if frequencies is None else frequencies,
                kernel=kernel,
            )
        )

    def _new_bank(self, width: int, grid: Floats | None, context: Context) -> Bank:
        method = PaperRFFBank if self.settings.method == "paper" else AdaptiveBank
        return method(self.name, self.settings, width, None, context)

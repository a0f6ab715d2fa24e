"""The attacks that `mockingbird trial` lacks. Each scores every site for every unseen trace."""

from collections.abc import Callable

from mockingbird_lab.attacks.cumul import cumul
from mockingbird_lab.attacks.deep import awf, df, rf
from mockingbird_lab.attacks.knn import knn
from mockingbird_lab.attacks.surrogate import surrogate
from mockingbird_lab.attacks.training import Effort
from mockingbird_lab.traces import Floats, Split

ATTACKS: dict[str, Callable[[Split, Effort], Floats]] = {
    attack.__name__: attack for attack in (df, rf, awf, cumul, knn, surrogate)
}

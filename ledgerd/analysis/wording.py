"""Figures in words."""

from ledgerd.text.figures import dollars
from ledgerd_contracts.codes import CostBasis


def points(fraction: float) -> str:
    """Whole points, except where rounding would hide which side of zero the figure is on."""
    value = fraction * 100
    return "0" if abs(value) < 1e-9 else f"{value:+.0f}" if abs(value) >= 0.95 else f"{value:+.1g}"


def level(alpha: float) -> str:
    return f"{100 * (1 - alpha):.{4 if alpha > 1e-3 else 7}g}%"


def cost(basis: CostBasis, charged_microusd: int, held_microusd: int) -> str:
    """A cost that is unknown, or only a bound, never reads as nothing."""
    if basis is CostBasis.BOUND:
        most = dollars(charged_microusd + held_microusd)
        return f"{dollars(charged_microusd)} to {most}" if charged_microusd else f"at most {most}"
    return {CostBasis.UNMETERED: "unmetered", CostBasis.FREE: "free"}.get(basis, dollars(charged_microusd))

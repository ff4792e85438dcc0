"""Which steps give a method the columns that it wants of a formula."""

from weakref import WeakKeyDictionary

from statserve.numerics.glm.families import Family
from statserve.preprocessing.design import DesignShape
from statserve.preprocessing.encoding import Encoding
from statserve.preprocessing.formula import Factor, Formula, Product
from statserve.preprocessing.steps.base import Step
from statserve.preprocessing.steps.indicators import Category, Contrast, Indicators
from statserve.preprocessing.steps.interaction import Interaction
from statserve.preprocessing.steps.missing import MissingIndicators
from statserve.preprocessing.steps.powers import Powers
from statserve.preprocessing.steps.spline import Spline

_plans: WeakKeyDictionary[Formula, dict[Encoding, list[Step]]] = WeakKeyDictionary()


def plan_steps(formula: Formula, encoding: Encoding) -> list[Step]:
    """Planned once for a formula, which every fold and replicate shares."""
    plans = _plans.setdefault(formula, {})
    if encoding not in plans:
        plans[encoding] = _planned(formula, encoding)
    return plans[encoding]


def _planned(formula: Formula, encoding: Encoding) -> list[Step]:
    """All numbers share one step, and all categories another, so that a row costs little however many there are."""
    positions = {feature.name: j for j, feature in enumerate(formula.features)}
    degrees: dict[int, int] = {}
    categories: list[Category] = []
    steps: list[Step] = []
    for product in formula.products:
        factor = product[0]
        j = positions[factor.feature]
        feature = formula.features[j]
        if len(product) > 1:
            factors = [_factor_step(formula, encoding, product, each, positions[each.feature]) for each in product]
            steps.append(Interaction(":".join(map(str, product)), factors))
        elif feature.levels:
            categories.append(Category(j, len(feature.levels), _contrast(encoding, is_first=not categories)))
        elif factor.basis == "spline":
            steps.append(Spline(str(factor), j, factor.size))
        else:
            takes_degree = factor.basis == "plain" and feature.type != "boolean"
            degrees[j] = max(degrees.get(j, 1), encoding.degree if takes_degree else factor.size)
    if degrees:
        centred = encoding.centred and encoding.intercept
        steps.insert(
            0,
            Powers(dict(sorted(degrees.items())), centred=centred, imputes=formula.may_meet_gaps and not encoding.raw),
        )
    if categories:
        steps.append(Indicators(sorted(categories, key=lambda category: category.feature)))
    if formula.incomplete and not encoding.raw:
        used = {factor.feature for product in formula.products for factor in product}
        incomplete = sorted(positions[name] for name in used & formula.incomplete)
        steps.append(MissingIndicators([j for j in incomplete if not formula.features[j].levels]))
    return steps


def design_shape(formula: Formula, encoding: Encoding, n: int, family: Family) -> DesignShape:
    """With the most columns that the design matrix can have."""
    steps = plan_steps(formula, encoding)
    return DesignShape(n, sum(step.width for step in steps), family, sum(step.coded_width for step in steps))


def _contrast(encoding: Encoding, *, is_first: bool) -> Contrast:
    """With no intercept, the first category stands in for it, as in R."""
    if encoding.raw or (not encoding.intercept and (is_first or encoding.all_levels)):
        return "all"
    return "symmetric" if encoding.all_levels else "baseline"


def _factor_step(formula: Formula, encoding: Encoding, product: Product, factor: Factor, j: int) -> Step:
    """As in R, a category in an interaction has a baseline only if the product of the other factors is a term too."""
    if levels := formula.features[j].levels:
        others = set(product) - {factor}
        has_baseline = not encoding.all_levels and any(set(each) == others for each in formula.products)
        return Indicators([Category(j, len(levels), "baseline" if has_baseline else "all")])
    if factor.basis == "spline":
        return Spline(str(factor), j, factor.size)
    return Powers({j: factor.size})

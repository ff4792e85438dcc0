"""The methods. A new one is a file in this folder and an entry in this union."""

from typing import Annotated, get_args

from pydantic import Field

from statserve.methods.additive import Additive
from statserve.methods.automatic import Automatic
from statserve.methods.base import Method
from statserve.methods.components import Pcr, Pls
from statserve.methods.glm import Glm, Logistic
from statserve.methods.knn import Knn
from statserve.methods.lasso import ElasticNet, Lasso
from statserve.methods.ols import Ols
from statserve.methods.ridge import Ridge
from statserve.methods.subset import Subset

AnyMethod = Annotated[
    Ols | Ridge | Lasso | Knn | Subset | Logistic | Glm | ElasticNet | Pcr | Pls | Additive | Automatic,
    Field(discriminator="kind"),
]

METHODS: dict[str, type[Method]] = {
    get_args(method.model_fields["kind"].annotation)[0]: method for method in get_args(get_args(AnyMethod)[0])
}

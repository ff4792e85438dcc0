"""Every setting. Each is also an environment variable, `STATSERVE_<NAME>`."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import AfterValidator, BaseModel, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from statserve.errors import InvalidInput, Problem

DEFAULT_PORT = 8000
_LARGEST_AMOUNT_SHOWN = 10**24

# As "/stats", however its slashes were written.
RootPath = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9_.~/-]*$"), AfterValidator(lambda path: f"/{path.strip('/')}".rstrip("/"))
]


class Limits(BaseModel):
    max_upload_bytes: PositiveInt = 2 * 10**9
    max_rows_bytes: PositiveInt = 256 * 10**6
    max_spec_bytes: PositiveInt = 10 * 10**6
    max_stall_seconds: PositiveFloat = 60
    max_memory_bytes: PositiveInt | None = None
    max_cache_bytes: PositiveInt | None = None
    max_running: PositiveInt | None = None
    max_waiting: int = Field(200, ge=0)
    max_wait_seconds: PositiveFloat = 30
    max_jobs: PositiveInt = 1_000
    max_running_jobs: PositiveInt = 8
    max_columns: PositiveInt = 100_000
    max_levels: PositiveInt = 5_000
    max_classes: PositiveInt = 1_000
    max_degree: PositiveInt = 30
    max_subset_columns: PositiveInt = 40
    max_subset_candidates: PositiveInt = 10**8
    max_sweep_rows: PositiveInt = 10_000
    max_fits: PositiveInt = 10**7
    max_reply_values: PositiveInt = 10**7
    max_reply_bytes: PositiveInt = 256 * 2**20
    max_expression_length: PositiveInt = 10_000
    max_expression_depth: int = Field(50, gt=0, le=80)
    max_request_seconds: PositiveFloat = 600
    max_job_seconds: PositiveFloat = 7_200
    min_free_disk_bytes: int = Field(10**9, ge=0)

    def check(self, limit: str, asked: int, what: str, remedy: str, refusal: type[Problem] = InvalidInput) -> None:
        """Refuse an amount beyond the named limit, saying how much was asked and what to do."""
        if asked > getattr(self, limit):
            raise beyond(limit, getattr(self, limit), asked, what, remedy, refusal)


def beyond(limit: str, allowed: int, asked: int, what: str, remedy: str, refusal: type[Problem]) -> Problem:
    amount = f"{asked:,}" if asked < _LARGEST_AMOUNT_SHOWN else "Over 10²⁴"
    return refusal("limit_exceeded", f"{amount} {what}; the limit is {allowed:,} (STATSERVE_{limit.upper()}). {remedy}")


class Settings(Limits, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STATSERVE_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(DEFAULT_PORT, ge=1, le=65535)
    root_path: RootPath = ""
    workers: PositiveInt = 1
    data_dir: Path = user_data_path("statserve")
    ephemeral: bool = False
    load: Path | None = None
    database_url: SecretStr | None = None
    object_store: SecretStr | None = None
    api_key: SecretStr | None = None
    predict_key: SecretStr | None = None
    processes: PositiveInt | None = None
    dask_scheduler: str | None = None
    dask_wait_seconds: PositiveFloat = 120
    shutdown_seconds: PositiveInt = 20
    log_requests: Literal["most", "all", "none"] = "most"

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        """Kubernetes sets STATSERVE_PORT=tcp://… in every pod beside a Service named statserve."""
        return DEFAULT_PORT if str(port).startswith("tcp://") else port


_limits = Limits()


def limits() -> Limits:
    """The limits in force in this process. Any layer may check one, where it first knows the amount."""
    return _limits


def enforce(new_limits: Limits) -> None:
    """Put limits in force: the server's at start-up, and a job's in the process that runs its batch."""
    global _limits
    _limits = Limits.model_construct(**{name: getattr(new_limits, name) for name in Limits.model_fields})

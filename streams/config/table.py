"""What every table of the config shares."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from streams import names


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
TopicName = Annotated[str, AfterValidator(names.topic)]
Address = Annotated[str, AfterValidator(names.address)]
Addresses = Annotated[str, AfterValidator(names.addresses)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

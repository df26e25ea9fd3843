from typing import Annotated

import pytest
from pydantic import StringConstraints, ValidationError

from risiti.common import fields


class Sample(fields.Form):
    name: fields.Name
    email: fields.Email
    currency: fields.CurrencyCode
    till: Annotated[str, StringConstraints(pattern=r"^[0-9]{4,8}$")]
    at: fields.Moment


def test_a_problem_is_worded_the_same_whatever_pydantic_calls_it():
    with pytest.raises(ValidationError) as raised:
        Sample.model_validate({"email": "nobody", "currency": "KES", "till": "12", "at": "20260314"})

    reworded = [each | {"msg": "Something new"} for each in raised.value.errors()]

    assert {each["loc"][0]: fields.problem_of(each) for each in reworded} == {
        "name": "is needed.",
        "email": "must be an email address, such as name@example.com.",
        "till": "must be 4 to 8 digits.",
        "at": "must be in ISO 8601, such as 2026-03-14T07:15:00Z.",
    }

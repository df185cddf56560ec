import jsonschema
import pytest

from gradfit.specs import builtin_specs, spec_schema
from gradfit.specs.document import Document


@pytest.fixture(scope="module")
def validator():
    schema = spec_schema()
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("name", builtin_specs())
def test_every_shipped_spec_validates(validator, name):
    validator.validate(Document.read(builtin_specs()[name]).content)


@pytest.mark.parametrize(
    "mistake",
    [
        {"plugns": []},
        {"version": 3},
        {"plugins": ["gradient_decent"]},
        {"plugins": ["ridge"]},
        {"plugins": [{"adam": {"rate": 1}}]},
        {"plugins": [{"polynomial": {"degree": "two"}}]},
        {"expect": {"status": "done"}},
        {"expect": {"theta": {"x": "big"}}},
        {"data": {"file": "a.csv", "missing": "ignore"}},
    ],
)
def test_mistakes_do_not_validate(validator, mistake):
    right = {"version": 1, "data": {"file": "a.csv"}}
    assert validator.is_valid(right)
    assert not validator.is_valid(right | mistake)


def test_keys_and_plugin_options_carry_their_descriptions(validator):
    keys = validator.schema["properties"]
    assert all(key["description"] for key in [*keys.values(), *keys["data"]["properties"].values()])
    degree = keys["plugins"]["items"]["anyOf"][1]["properties"]["polynomial"]["properties"][
        "degree"
    ]
    assert degree == {"type": "integer", "description": "The highest total degree.", "default": 2}

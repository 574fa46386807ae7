"""A field that is wrongly not content makes different samples pass for copies."""

from datakiln.core.guessed_roles import guess_roles
from datakiln.core.schema import Field, text_field


def roles(schema):
    return {name: field.role for name, field in guess_roles(schema).items()}


def test_the_edges_of_a_graph_are_content():
    schema = {"edge_index": Field("tensor", "int64", (None, 2)), "index": Field("tensor", "int64")}
    assert roles(schema) == {"edge_index": "content", "index": "identifier"}


def test_inputs_and_outputs_alone_are_not_taken_for_clrs():
    found = roles(dict.fromkeys(["id", "instruction", "input_text", "output_text"], text_field()))
    assert (found["id"], found["instruction"]) == ("identifier", "content")


def test_in_a_table_of_numbers_what_a_row_refers_to_is_content():
    number = Field("tensor", "int64")
    found = roles(dict.fromkeys(["id", "user_id", "uv_index", "rating"], number))
    assert [name for name in found if found[name] != "content"] == ["id"]


def test_beside_a_text_its_number_is_an_identifier():
    found = roles(dict.fromkeys(["review_id", "url", "text"], text_field()))
    assert found == {"review_id": "identifier", "url": "content", "text": "content"}


def test_beside_an_array_its_number_is_an_identifier():
    found = roles({"query_id": text_field(), "features": Field("tensor", "float64", (None, 136))})
    assert found == {"query_id": "identifier", "features": "content"}

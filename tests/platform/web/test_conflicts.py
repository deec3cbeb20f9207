"""Stale forms, and the hidden fields with which every form is protected."""

import re
from pathlib import Path

import allauth
import pytest
from django import forms
from django.http import QueryDict
from django.template import Context, Template
from django.template.loader import get_template

import blindrun
from blindrun.web.forms import MultilineField

STORED = {"text": "a\nb", "count": 0, "flag": False, "choice": "x", "choices": ["x", "y"]}
POSTED = {"text": "a\r\nb", "count": "0", "choice": "x", "choices": ["y", "x"]}
CHANGED = {"text": "c", "count": 7, "flag": True, "choice": "y", "choices": []}


class ExampleForm(forms.Form):
    name = forms.CharField(required=False)
    text = MultilineField(rows=2)
    count = forms.IntegerField()
    flag = forms.BooleanField(required=False)
    choice = forms.ChoiceField(choices=[("x", "First"), ("y", "Second"), ("z", "Third")], widget=forms.RadioSelect)
    choices = forms.MultipleChoiceField(choices=[("x", "x"), ("y", "y")], required=False)


def build_data(rendered_form, **fields):
    data = QueryDict(mutable=True)
    versions = dict(re.findall(r'name="(version-\w+)" value="(\w+)"', str(rendered_form)))
    for name, value in (POSTED | versions | fields).items():
        data.setlist(name, value if isinstance(value, list) else [value])
    return data


@pytest.mark.parametrize("name", STORED)
def test_field_changed_elsewhere_is_a_conflict_and_takes_the_new_value(name):
    data, current = build_data(ExampleForm(initial=STORED), name="typed"), STORED | {name: CHANGED[name]}
    assert ExampleForm(data, initial=STORED).is_valid()
    form = ExampleForm(data, initial=current)
    assert [error.code for error in form.non_field_errors().as_data()] == ["conflict"]
    assert (form[name].value(), form["name"].value()) == (CHANGED[name], "typed")
    assert ExampleForm(build_data(""), initial=current).is_valid()  # a program posts no versions


def test_field_changed_on_both_sides_keeps_the_input_and_can_be_saved_again():
    rendered, current = ExampleForm(initial=STORED), STORED | {"choice": "y"}
    assert ExampleForm(build_data(rendered, choice="y"), initial=current).is_valid()
    form = ExampleForm(build_data(rendered, choice="z"), initial=current)
    assert "It is now “Second”" in form.non_field_errors()[0]
    assert form["choice"].value() == "z"
    assert ExampleForm(build_data(form, choice="z"), initial=current).is_valid()


def test_initial_value_of_a_field_is_checked_unless_it_is_callable():
    def build_form(initial, data=None):
        form = ExampleForm(data)
        form.fields["count"].initial = initial
        return form

    assert not build_form(7, build_data(build_form(0))).is_valid()
    assert build_form(lambda: 7, build_data(build_form(lambda: 0))).is_valid()


def has_token_tag(html):
    included = [get_template(name).template for name in re.findall(r'{% include "(.*?)"', html)]
    tags = [node.token.contents for template in included for node in template.nodelist]
    return "{% csrf_token %}" in html or "csrf_token" in tags


def test_every_post_form_in_a_template_has_a_form_token():
    paths = [
        *Path(blindrun.__file__).parent.glob("templates/**/*.html"),
        *Path(allauth.__file__).parent.glob("templates/account/*.html"),
    ]
    pattern = re.compile(r'<form\b[^>]*method="post".*?</form>|{% element form .*?method="post".*?{% endelement', re.S)
    post_forms = [(path.name, html) for path in paths for html in pattern.findall(path.read_text())]
    assert len(post_forms) > 50
    assert [name for name, html in post_forms if not has_token_tag(html)] == []
    rendered = Template("{% csrf_token %}{% csrf_token %}").render(Context({"csrf_token": "secret"}))
    assert rendered.count('name="csrfmiddlewaretoken" value="secret"') == 2
    assert len(set(re.findall(r'name="form_token" value="([-\w]{36})"', rendered))) == 2

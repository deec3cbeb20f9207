"""Registration, and questions and answers."""

from blindrun.models import Membership, Post
from tests.benchmarks.interfaces.workload import API, PAGES

TEXT = "May we use a lexicon that was published before the task, if our paper names it?"


def time_interfaces(timer, workload):
    _time_questions(timer, workload)
    _time_registration(timer, workload)


def _time_registration(timer, workload):
    organiser, questions = workload.organiser, [{"key": "country", "label": "Where is your team based?"}]
    timer.time_request(organiser, "PATCH", f"{API}/organise/settings", json={"registration_questions": questions})
    workload.task.teams.update(registration_answers={"country": "Spain"})
    page_user, api_user, command_user = map(workload.create_account, ("page", "api", "command"))
    timer.time_form(page_user, f"{PAGES}/team/", name="By page", answer_country="Peru")
    timer.time_request(api_user, "POST", f"{API}/team", json={"name": "By API", "answers": {"country": "Peru"}})
    timer.time_commands(command_user, "team create timed Command --answer country=Peru")
    timer.time_reads(page_user, f"{PAGES}/team/registration/")
    timer.time_reads(organiser, f"{PAGES}/organise/registrations/members.csv", f"{API}/registrations")
    timer.time_commands(organiser, "team registrations timed -o registrations")


def _time_questions(timer, workload):
    organiser, member = workload.organiser, workload.members[0]
    fields = {"task": workload.task, "body": TEXT, "status": Post.Status.PUBLISHED}
    questions = Post.objects.bulk_create(
        Post(author=membership.user, title=f"Question of {membership.team}", **fields)
        for membership in Membership.objects.filter(task=workload.task).select_related("user", "team")
    )
    replier = {"author": workload.organiser_account, "by_organiser": True}
    Post.objects.bulk_create(Post(question=question, **replier, **fields) for question in questions)
    timer.time_form(member, f"{PAGES}/questions/new/", title="By page", body=TEXT)
    response = timer.time_request(member, "POST", f"{API}/questions", json={"title": "By API", "body": TEXT})
    timer.time_commands(member, "question ask timed Command Text", "question list timed")
    pk = response.json()["id"]
    timer.time_form(organiser, f"{PAGES}/questions/{pk}/reply/", body=f"Yes. {TEXT}")
    timer.time_request(organiser, "POST", f"{API}/questions/{pk}/replies", json={"body": f"No. {TEXT}"})
    timer.time_commands(organiser, f"question moderate timed {pk} --publish")
    paths = (f"{PAGES}/questions/", f"{PAGES}/questions/?q=lexicon", f"{PAGES}/questions/{pk}/", f"{API}/questions")
    timer.time_reads(workload.anonymous, *paths)

from tests.records.journals import Driver
from tune_rl.cli.outcome import _by_config
from tune_rl.records.reader import read_journal
from tune_rl.records.roles import Role
from tune_rl.sweep.file.reading import read_plan


def test_each_task_has_a_labelled_column_whichever_run_began_first(tmp_path):
    tasks = [{"env": "CartPole-v1"}, {"env_config": {"max_episode_steps": 9}}]
    plan = read_plan({"algorithm": "ppo", "tasks": tasks}, {})
    driver = Driver(tmp_path)
    # A config, a repeat, a task and the score, in the order in which the runs began.
    runs = [("a", 0, 0, 400), ("a", 0, 1, 9), ("b", 0, 1, 8), ("b", 0, 0, 100)]
    runs += [("a", 2, 1, 7), ("a", 1, 1, 8), ("a", 1, 0, 300), ("a", 2, 0, 200)]
    for number, (name, repeat, task, score) in enumerate(runs):
        driver.start(f"t{number}", role=Role(name, "ppo", repeat=repeat, task=task).to_dict())
        driver.train(f"t{number}", score)
        driver.end(f"t{number}")
    driver.close()
    table = list(_by_config({"steps_spent": 800}, plan, read_journal(tmp_path)))[2]
    assert table.header[2:] == [
        "score on CartPole-v1",
        "score on CartPole-v1\nmax_episode_steps: 9",
    ]
    assert table.rows == [
        ["a", "ppo", "400.0  300.0  200.0", "9  8  7"],
        ["b", "ppo", "100.0", "8"],
    ]

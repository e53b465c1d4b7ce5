from pvdx import rationales
from pvdx.model_card import ModelCard
from revl.prompts import Codec
from revl.rl.recipe import RlooRecipe
from revl.rl.rewards import Answer, verifier
from revl.rl.tasks import TextTask


def test_scenarios_hold_out_validation_and_accept_what_rsft_taught(untrained, tiny_dataset):
    recipe = RlooRecipe(prompts=1, batch_size=1, scenarios=200, val_prompts=50)
    task = TextTask(tiny_dataset, Codec(untrained, ModelCard.read(untrained)), recipe)
    trained = {task[position].title for position in range(len(task))}
    assert len(trained) > 150
    assert trained.isdisjoint(case.title for case in task.validation)
    for rationale in rationales.load(tiny_dataset).values():
        text, label = rationale.upright.render(), rationale.upright.label
        assert verifier(Answer(text, label, task.taxonomy)) == 1
        other = next(name for name in task.taxonomy.names if name != label)
        relabelled = text.replace(f": {label}\n", f": {other}\n")
        assert Answer(relabelled, other, task.taxonomy).is_right
        assert verifier(Answer(relabelled, other, task.taxonomy)) == 0

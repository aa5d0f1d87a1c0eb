from ledgerd_contracts.codes import Mode, Scope
from ledgerd_contracts.plans import Analysis, ArmDesign, Design, GraderDesign


def design_of(name="study", cases=3, repetitions=1, arms=2, scope=Scope.FROZEN, seed=0, judge=None):
    return Design(
        name=name,
        round=1,
        content="0" * 64,
        mode=Mode.MODEL,
        cases=cases,
        repetitions=repetitions,
        seed=seed,
        arms=tuple(ArmDesign(f"arm{arm}", "chat", "1", 10, 3, "p", ("m",)) for arm in range(arms)),
        graders=(GraderDesign("g", "equals", "1", True, judge=judge),),
        analysis=Analysis(1, scope, "0.05"),
    )

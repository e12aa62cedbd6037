use super::super::tests::read;
use super::*;

#[test]
fn instances_inherit_and_come_after_what_they_need() {
    let text = "stacks:
      - {name: report, dir: r, needs: app}
      - name: app
        dir: ./a
        vars: {size: 1, zone: x}
        needs: [net]
        instances: {dev: , prod: {vars: {size: 3}, backend: {key: prod, lock: true}}}
      - {name: net, dir: n, instances: {dev: , prod: {workspace: live}}}";
    let (folder, file) = read(text);
    let all = file.unwrap().stacks.instances;
    let line = |entry: &StackEntry| {
        let needs: Vec<&str> = entry.needs.iter().map(|need| need.on.as_str()).collect();
        format!(
            "{} {} {} {}",
            entry.layer,
            entry.name,
            entry.workspace.as_deref().unwrap_or("-"),
            needs.join(",")
        )
    };
    assert_eq!(
        all.iter().map(line).collect::<Vec<_>>(),
        [
            "0 net/dev dev ",
            "0 net/prod live ",
            "1 app/dev dev net/dev",
            "1 app/prod - net/prod",
            "2 report - app/dev,app/prod"
        ]
    );
    assert_eq!(Value::from(all[3].vars.clone()).to_string(), "{'size': 3, 'zone': 'x'}");
    assert_eq!(all[3].backend[1], BackendSetting::Pair("lock".into(), "true".into()));
    assert_eq!(all[3].dir, folder.path().join("a"));
}

#[test]
fn a_mistake_has_its_line_and_cause() {
    for (stacks, message) in [
        ("{name: a}", "`dir` is required for a stack"),
        ("{name: ../a, dir: a}", "`../a` cannot be a name"),
        ("{name: a, dir: a, need: b}", "`need` is not a key of a stack"),
        ("{name: a, dir: a}, {name: a, dir: b}", "`name` is `a` for two stacks"),
        ("{name: a, dir: a}, {name: b, dir: ./a/}", "`a` and `b` would share one state"),
        ("{name: a, dir: a, workspace: w, instances: {x: , y: }}", "`a/x` and `a/y` would share one state"),
        ("{name: a, dir: a, needs: b}", "`b` in `needs` is no stack"),
        ("{name: a, dir: a, needs: {a: [x]}}", "`needs` takes names of stacks"),
        ("{name: a, dir: a, needs: a}", "`needs` has a cycle: a -> a"),
        (
            "{name: a, dir: a, needs: b}, {name: b, dir: b, needs: c}, {name: c, dir: c, needs: b}",
            "`needs` has a cycle: b -> c -> b",
        ),
        (
            "{name: a, dir: a, instances: {x: }}, {name: b, dir: b, needs: a, instances: {y: }}",
            "`b/y` must say which instance of `a` it needs",
        ),
        ("{name: a, dir: a, instances: []}", "`instances` must map names"),
        ("{name: a, dir: a, instances: {x: {dir: b}}}", "`dir` is not a key of the instance `x`"),
        ("{name: a, dir: a, rollout: {waves: 1}}", "`rollout` is for a stack with `instances`"),
        ("{name: a, dir: a, instances: {x: }, rollout: {revert: x}}", "`revert` is not a key of a stack's"),
        ("{name: a, dir: a, credentials: {read: k, write: ./k}}", "`write` names the file of `read`"),
        ("{name: a, dir: a, vars: {x: !vault abc}}", "`vars` cannot hold a sealed value"),
    ] {
        let error = read(&format!("\nstacks: [{stacks}]")).1.unwrap_err();
        assert!(error.message().starts_with(message), "{stacks}: {}", error.message());
        assert_eq!(error.origin().map(|origin| origin.line), Some(2), "{stacks}");
    }
}

//! Packer templates, and Packer calling `aplomb`.

use libtest_mimic::Trial;

use super::{Lab, data, variable};
use crate::support::{Bed, Project};

pub fn tests() -> Vec<Trial> {
    let mut all =
        tests![a_template_is_reported_until_it_is_built_and_used, an_invalid_template_is_never_green];
    all.extend(host_tests![packer_provisions_a_host_with_aplomb]);
    all
}

const IMAGE: &str = "stacks:\n- {name: base, dir: image}\n";
const TEMPLATE: &str = r#"
source "file" "base" {
  content = "disk"
  target  = "base.img"
}
build {
  sources = ["source.file.base"]
  provisioner "shell-local" {
    script          = "${path.root}/../setup.sh"
    execute_command = ["sh", "{{.Script}}"]
  }
}
"#;

fn a_template_is_reported_until_it_is_built_and_used() {
    let lab = Lab::new(IMAGE);
    lab.write("image/base.pkr.hcl", TEMPLATE);
    lab.write("setup.sh", "echo set up, at last\n");
    lab.write(".gitignore", "*.img\n");
    assert_eq!(lab.findings(2), ["pending never-built stack:base", "orphan unused stack:base"]);

    lab.write("aplomb.yml", format!("{IMAGE}- {{name: vm, dir: vm, needs: base}}"));
    lab.write("vm/main.tf", variable("image_files") + &data("d", "var.image_files[0]"));
    lab.run("aplomb stack plan").success().says("The output `image_files` of `base` is not known");
    lab.run("aplomb stack apply").success().says("set up, at last").says("aplomb-builds/base.json");
    lab.commit();
    lab.run("git clone -q -c core.autocrlf=true . ../other && cd ../other && aplomb drift").success();

    // The state still names the image.
    lab.write("aplomb.yml", format!("{IMAGE}- {{name: vm, dir: vm, vars: {{image_files: [base.img]}}}}"));
    lab.write("setup.sh", "exit 1\n");
    assert_eq!(lab.findings(2), ["pending changed-since-build stack:base"]);
    lab.run("aplomb stack apply").ends_with(7).says("`packer build` failed");
    lab.run("aplomb drift --stack base").ends_with(2).says("setup.sh");
}

fn an_invalid_template_is_never_green() {
    let lab = Lab::new("stacks: [{name: base, dir: image, used_by: the installer}]");
    lab.write("image/base.pkr.hcl", TEMPLATE.replace("content", "contents"));
    assert_eq!(lab.findings(2), ["pending never-built stack:base", "unknown plan-failed stack:base"]);
    lab.run("aplomb stack apply").ends_with(1).says("contents");
}

/// The `ansible` provisioner is a plugin that cannot be installed here, so the second provisioner makes its calls.
fn packer_provisions_a_host_with_aplomb() {
    let bed = Bed::up(1, &[]);
    let key = bed.inventory().with_file_name("key");
    let lab =
        Lab::of(Project::on(bed), "stacks: [{name: base, dir: image, files: play.yml, used_by: the test}]");
    let template = r#"
source "null" "base" {
  ssh_host             = "10.77.1.1"
  ssh_username         = "root"
  ssh_private_key_file = KEY
}
build {
  sources = ["source.null.base"]
  provisioner "shell-local" {
    inline = ["aplomb apply -i h1, -e by=command ../play.yml"]
  }
  provisioner "shell-local" {
    inline = [
      "aplomb --version >../version",
      "echo 'default ansible_host=h1 ansible_user=${build.User} ansible_port=${build.Port}' >../hosts",
      "aplomb -e 'packer_build_name=\"base\"' -e by=plugin --ssh-extra-args \"'-o IdentitiesOnly=yes'\" -i ../hosts ../play.yml",
    ]
  }
  provisioner "shell" { inline = ["test -f /srv/command -a -f /srv/plugin"] }
}
"#;
    lab.write("image/base.pkr.hcl", template.replace("KEY", &format!("{key:?}")));
    lab.write(
        "play.yml",
        "- {hosts: all, gather_facts: no, tasks: [{copy: {dest: '/srv/{{ by }}', content: x}}]}",
    );
    lab.run("aplomb stack apply && aplomb drift").success();
    assert!(lab.read("version").starts_with("ansible-playbook [core 2."), "{}", lab.read("version"));
    lab.run("echo >>play.yml; aplomb drift").ends_with(2).says("play.yml");
}

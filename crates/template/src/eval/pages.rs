//! Templates that use other templates: `include`, `import`, `extends` and `block`.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::object::Thing;
use super::{Frame, Output, Run};
use crate::filters::input::string;
use crate::limits::{Depth, Work};
use crate::syntax::ast::{Block, Expr, Imports, Template};
use crate::syntax::{self, Parsed, Reading};
use crate::{Error, Result, Text, Value};

/// A template together with those that it extends.
pub struct Page {
    top: Rc<Frame>,
    /// A child's blocks come before its parent's.
    blocks: RefCell<Vec<Arc<Block>>>,
    /// The parent that is to run next, and what was written before `extends` named it.
    parent: RefCell<Option<(Arc<Parsed>, Output)>>,
}

/// One template's version of a block.
pub struct BlockLevel {
    page: Rc<Page>,
    index: usize,
    block: Arc<Block>,
    /// The variables that it sees.
    frame: Rc<Frame>,
}

impl Page {
    /// The version of a block that wins, or the one that the given version overrides.
    pub fn block(self: &Rc<Page>, name: &str, after: Option<&BlockLevel>) -> Option<BlockLevel> {
        let blocks = self.blocks.borrow();
        let mut later = blocks.iter().enumerate().skip(after.map_or(0, |level| level.index + 1));
        let (index, block) = later.find(|(_, block)| block.name.as_str() == name)?;
        let frame = after.map_or(&self.top, |level| &level.frame).clone();
        Some(BlockLevel { page: self.clone(), index, block: block.clone(), frame })
    }
}

impl Run<'_> {
    pub(super) fn page(&self, template: &Template, frame: &Rc<Frame>, output: &mut Output) -> Result<()> {
        if template.blocks.is_empty() && !template.extends {
            return self.body(&template.body, frame, output).map(drop);
        }
        let page =
            Rc::new(Page { top: frame.clone(), blocks: RefCell::default(), parent: RefCell::default() });
        frame.set(&"self".into(), self.object(Thing::Page(page.clone())));
        self.lineage(template, &page, output)
    }

    fn lineage(&self, template: &Template, page: &Page, output: &mut Output) -> Result<()> {
        let _depth = Depth::enter()?;
        page.blocks.borrow_mut().extend(template.blocks.iter().cloned());
        self.body(&template.body, &page.top, output)?;
        let Some((parent, written)) = page.parent.take() else { return Ok(()) };
        *output = written;
        self.lineage(&parent.template, page, output)
    }

    fn page_of(&self, frame: &Frame) -> Result<Rc<Page>> {
        match frame.get("self").and_then(|page| self.thing(&page)).as_deref() {
            Some(Thing::Page(page)) => Ok(page.clone()),
            _ => Err(Error::invalid("a template with blocks cannot assign to `self`")),
        }
    }

    pub(super) fn extends(&self, name: &Expr, frame: &Rc<Frame>, output: &mut Output) -> Result<()> {
        let parent = self.required_template(name, frame)?;
        let written = std::mem::replace(output, Output::Muted);
        match self.page_of(frame)?.parent.replace(Some((parent, written))) {
            Some(_) => Err(Error::invalid("a template can extend only one other")),
            None => Ok(()),
        }
    }

    pub(super) fn block(&self, block: &Block, frame: &Rc<Frame>, output: &mut Output) -> Result<()> {
        let winner =
            self.page_of(frame)?.block(&block.name, None).filter(|_| !matches!(output, Output::Muted));
        match winner {
            Some(level) if level.block.required => {
                Err(Error::invalid(format!("the block `{}` is required", block.name)))
            }
            Some(level) if block.scoped => {
                self.block_body(&BlockLevel { frame: frame.clone(), ..level }, output)
            }
            Some(level) => self.block_body(&level, output),
            None => Ok(()),
        }
    }

    fn block_body(&self, level: &BlockLevel, output: &mut Output) -> Result<()> {
        Work::Calls.spend(1)?;
        let frame = level.frame.child();
        frame.set(&"super".into(), self.parent_block(level));
        self.body(&level.block.body, &frame, output).map(drop)
    }

    pub(super) fn call_block(&self, level: &BlockLevel) -> Result<Value> {
        let mut output = Output::default();
        self.block_body(level, &mut output).map(|()| output.finish())
    }

    pub(super) fn parent_block(&self, level: &BlockLevel) -> Value {
        match level.page.block(&level.block.name, Some(level)) {
            Some(parent) => self.object(Thing::Block(parent)),
            None => Value::undefined(format!("there is no parent block called '{}'", level.block.name)),
        }
    }

    pub(super) fn include(
        &self,
        name: &Expr,
        ignore_missing: bool,
        with_context: bool,
        frame: &Rc<Frame>,
        output: &mut Output,
    ) -> Result<()> {
        Work::Calls.spend(1)?;
        let names = self.template_names(name, frame)?;
        match self.first_template(&names)? {
            Some(parsed) => self.page(&parsed.template, &inner_frame(frame, with_context), output),
            None if ignore_missing => Ok(()),
            None => Err(not_found(&names)),
        }
    }

    pub(super) fn import(
        &self,
        name: &Expr,
        imports: &Imports,
        with_context: bool,
        frame: &Rc<Frame>,
    ) -> Result<()> {
        Work::Calls.spend(1)?;
        let module = inner_frame(frame, with_context);
        self.page(&self.required_template(name, frame)?.template, &module, &mut Output::default())?;
        match imports {
            Imports::Whole(alias) => frame.set(alias, self.object(Thing::Module(module))),
            Imports::Names(names) => {
                for (name, alias) in names {
                    let missing =
                        || Value::undefined(format!("the imported template does not define '{name}'"));
                    frame.set(alias, module.own(name).unwrap_or_else(missing));
                }
            }
        }
        Ok(())
    }

    fn template_names(&self, names: &Expr, frame: &Rc<Frame>) -> Result<Vec<Value>> {
        let names = self.rendered(&self.eval(names, frame)?)?;
        Ok(match names.as_list() {
            Some(choices) => choices.iter().filter(|choice| !choice.is_undefined()).cloned().collect(),
            None => vec![names],
        })
    }

    fn required_template(&self, names: &Expr, frame: &Rc<Frame>) -> Result<Arc<Parsed>> {
        let names = self.template_names(names, frame)?;
        self.first_template(&names)?.ok_or_else(|| not_found(&names))
    }

    fn first_template(&self, names: &[Value]) -> Result<Option<Arc<Parsed>>> {
        names
            .iter()
            .find_map(|name| string(name).and_then(|name| self.template(name)).transpose())
            .transpose()
    }

    fn template(&self, name: &Text) -> Result<Option<Arc<Parsed>>> {
        if let Some((_, known)) = self.included.borrow().iter().find(|(known, _)| known == name) {
            return Ok(Some(known.clone()));
        }
        let Some(source) = self.templar.scope().template(name)? else { return Ok(None) };
        let parsed = syntax::parse(&source, Reading::Included(self.parsed.dialect.clone()))?;
        self.may_mutate.set(self.may_mutate.get() || parsed.template.mutates);
        self.included.borrow_mut().push((name.clone(), parsed.clone()));
        Ok(Some(parsed))
    }
}

fn inner_frame(frame: &Rc<Frame>, with_context: bool) -> Rc<Frame> {
    if with_context { frame.child() } else { Frame::isolated() }
}

fn not_found(names: &[Value]) -> Error {
    let names: Vec<_> = names.iter().map(Value::describe).collect();
    Error::invalid(format!("there is no template {}", names.join(" or ")))
}

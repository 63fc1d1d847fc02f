//! Evaluates the JavaScript in a pipeline's settings, with Boa. It imports nothing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use boa_engine::context::time::{Clock, JsInstant};
use boa_engine::{Context, JsError, JsObject, JsResult, JsString, JsValue, Source, js_string};

wit_bindgen::generate!({ world: "expression", path: "expression.wit" });

type Fault = (u32, String);

thread_local! {
    static ENGINE: RefCell<Option<Engine>> = const { RefCell::new(None) };
    static NOW_MS: Cell<i64> = const { Cell::new(0) };
}

/// The time that the host passed with the message.
struct HostClock;

impl Clock for HostClock {
    fn now(&self) -> JsInstant {
        JsInstant::new(0, 0)
    }

    fn system_time_millis(&self) -> i64 {
        NOW_MS.get()
    }
}

struct Engine {
    context: Context,
    /// The functions that `prelude.js` gives.
    prelude: JsObject,
}

impl Engine {
    fn new() -> JsResult<Self> {
        let mut context = Context::builder().clock(Rc::new(HostClock)).build()?;
        // Well within the WebAssembly stack, so that runaway recursion is an error, not a trap.
        context.runtime_limits_mut().set_recursion_limit(100);
        let prelude = context
            .eval(Source::from_bytes(include_str!("prelude.js")))?
            .to_object(&mut context)?;
        Ok(Self { context, prelude })
    }

    fn call(&mut self, name: JsString, argument: impl Into<JsValue>) -> Result<String, String> {
        let Self { context, prelude } = self;
        let call = || {
            let function = prelude.get(name, context)?.to_object(context)?;
            function.call(&JsValue::undefined(), &[argument.into()], context)?.to_string(context)
        };
        call()
            .map(|text| text.to_std_string_lossy())
            .map_err(|error| describe(&error, &mut self.context))
    }
}

fn describe(error: &JsError, context: &mut Context) -> String {
    let text = error
        .try_native(context)
        .map_or_else(|_| error.to_string(), |error| error.message().into());
    // The rest is a trace through the prelude.
    text.lines().next().unwrap_or_default().into()
}

struct Component;

impl Guest for Component {
    fn compile(sources: Vec<String>, params: String) -> Result<(), Fault> {
        let mut engine = Engine::new().map_err(|error| (0, error.to_string()))?;
        engine.call(js_string!("setParams"), JsString::from(params)).map_err(|fault| (0, fault))?;
        for (index, source) in (0..).zip(sources) {
            engine
                .call(js_string!("compile"), JsString::from(source))
                .map_err(|fault| (index, fault))?;
        }
        ENGINE.set(Some(engine));
        Ok(())
    }

    fn evaluate(start: u32, end: u32, header: String, now_ms: i64) -> Result<Vec<String>, Fault> {
        NOW_MS.set(now_ms);
        ENGINE.with_borrow_mut(|engine| {
            let engine = engine.as_mut().ok_or((start, "nothing was compiled".to_owned()))?;
            engine
                .call(js_string!("setHeader"), JsString::from(header))
                .map_err(|fault| (start, fault))?;
            let evaluate =
                |index| engine.call(js_string!("evaluate"), index).map_err(|fault| (index, fault));
            (start..end).map(evaluate).collect()
        })
    }
}

export!(Component);

/// Seeds hash tables and `Math.random` from the time, since the component can import nothing.
/// No secret depends on it.
///
/// # Safety
///
/// `destination` must be valid for `length` bytes.
#[cfg(target_family = "wasm")]
#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_v03_custom(
    destination: *mut u8,
    length: usize,
) -> Result<(), getrandom::Error> {
    let seed = NOW_MS.get().to_le_bytes();
    for index in 0..length {
        // SAFETY: the caller promises `length` writable bytes.
        unsafe { destination.add(index).write(seed[index % seed.len()]) };
    }
    Ok(())
}
